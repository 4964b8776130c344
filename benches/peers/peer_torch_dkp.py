"""backburn's own rule, written in PyTorch."""

from itertools import pairwise

import torch

import torch_setup
from job import DIRECT_RATE, INFERENCE_RATE, LEARNING_RATE, Job, Trainer
from torch_activations import ACTIVATIONS
from torch_optimizer import Settings
from torch_rule import Network, Rule


def build(job: Job) -> Trainer:
    job.require("activation", *ACTIVATIONS)
    torch_setup.configure(job)
    hidden = job.sizes[1:-1]
    optimizer = Settings(job.optimizer, LEARNING_RATE, job.decay)
    rule = Rule(
        activations=["linear", *[job.activation] * len(hidden)],
        output=job.output,
        direct=job.direct,
        direct_rate=DIRECT_RATE,
        inference_rate=INFERENCE_RATE,
        inference_steps=job.steps,
        weight_optimizer=optimizer,
        feedback_optimizer=optimizer,
    )
    network = Network(
        rule,
        weights=[torch_setup.glorot(rows, columns) for rows, columns in pairwise(job.sizes)],
        biases=[torch.zeros(width) for width in job.sizes[1:]],
        feedback=[torch_setup.glorot(job.sizes[-1], width) for width in hidden if job.direct != "none"],
    )
    step = network.compiled_step() if job.compile else network.step
    return Trainer(torch_setup.batches(job), torch.inference_mode()(step), lambda: network.weights)
