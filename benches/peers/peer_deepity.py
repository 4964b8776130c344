"""Deepity's DKPPCN. It has its own direct rule and a squared output, whatever the job says."""

from itertools import pairwise

import deepity

import synthetic
from deepity_step import train_step
from job import DIRECT_RATE, INFERENCE_RATE, LEARNING_RATE, Job, Trainer

ACTIVATIONS = {"gelu": deepity.GeLU, "relu": deepity.ReLU, "sigmoid": deepity.Sigmoid, "tanh": deepity.TanH}


def build(job: Job) -> Trainer:
    job.require("activation", *ACTIVATIONS)
    parts = [
        part
        for inputs, outputs in pairwise(job.sizes)
        for part in (deepity.Linear(inputs, outputs), ACTIVATIONS[job.activation]())
    ]
    network = deepity.DKPPCN(*parts[:-1], batch_size=job.batch)
    network.configure(
        learning_rate=LEARNING_RATE,
        inference_rate=INFERENCE_RATE,
        feedback_rate=DIRECT_RATE,
        lmbda=job.decay,
        optimizer=job.optimizer.upper(),
        psi_optimizer=job.optimizer.upper(),
    )
    network.randomize_weights(0)
    return Trainer(
        batches=synthetic.batches(job),
        step=lambda x, y: train_step(network, x, y, job.steps),
        weights=lambda: [layer.weights for layer in network.layers[:-1]],
    )
