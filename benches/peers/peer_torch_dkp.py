"""backburn's own rule, written in PyTorch."""

import torch

import torch_models
import torch_setup
from job import DIRECT_RATE, INFERENCE_RATE, LEARNING_RATE, Job, Trainer
from torch_activations import ACTIVATIONS
from torch_optimizer import Settings
from torch_rule import Network, Rule


def build(job: Job) -> Trainer:
    job.require("activation", *ACTIVATIONS)
    torch_setup.configure(job)
    hidden = job.widths[1:-1]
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
        torch_models.layers(job),
        [torch_models.glorot(job.sizes[-1], width, device=job.device) for width in hidden if job.direct != "none"],
    )
    step = network.compiled_step() if job.compile else network.step
    return torch_setup.trainer(job, torch.inference_mode()(step), network.weights)
