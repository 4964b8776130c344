"""Opens a predictive-coding export or checkpoint as a PyTorch module, and prints it or converts it to ONNX.

With the data and what the example `predict` made of it, it fails unless PyTorch predicts the same.
"""

import argparse
import csv
import json
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

import samples
from torch_network import Network, stored

VERSIONS, KINDS = ("1", "2", "3"), ("pc-model", "pc-run")
# Soft clipping leaves a standardised value alone up to the start, and lets it grow by less than the reach.
CLIP_START, CLIP_REACH = 3.0, 2.0
BATCH = 250
TOLERANCE = 1e-4


class Model(nn.Module):
    """Takes raw samples, flat or in their own shape, and gives the logits, or the values of a squared output.

    A table's categories, dates and missing cells must have been turned into the features that `feature_names` lists.
    """

    def __init__(self, network: Network, data: dict[str, Any]) -> None:
        super().__init__()
        self.network, self.class_names, self.feature_names = network, data["class_names"], data["feature_names"]
        standardizer = data["standardizer"] or {"mean": [0.0], "deviation": [1.0]}
        self.clips = standardizer.get("clips", False)
        ramps = [(part["feature"], *ends) for part in standardizer.get("embeddings", []) for ends in pairwise(part["knots"])]
        self.register_buffer("ramp_features", torch.tensor([ramp[0] for ramp in ramps], dtype=torch.long))
        starts, ends = [ramp[1] for ramp in ramps], [ramp[2] for ramp in ramps]
        buffers = {"mean": standardizer["mean"], "deviation": standardizer["deviation"], "ramp_starts": starts, "ramp_ends": ends}
        # With `pixels`, there is one mean and one deviation for each channel.
        self.pixels = standardizer.get("pixels", 1)
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64))
        self.d_input = network.layers[0].config["d_input"] - len(ramps)
        self.sample_shape = data["sample_shape"] or [self.d_input]
        self.target_standardizer = data.get("target_standardizer")

    def forward(self, x: Tensor) -> Tensor:
        # In float64, as a feature's mean may be far larger than its deviation.
        raw = x.flatten(1).double()
        if self.pixels > 1:
            channels = raw.unflatten(1, (-1, self.pixels))
            standardised = ((channels - self.mean[:, None]) / self.deviation[:, None]).flatten(1)
        else:
            standardised = (raw - self.mean) / self.deviation
        if self.clips:
            excess = (standardised.abs() - CLIP_START).clamp(min=0)
            bent = excess / (1 + (excess / CLIP_REACH) ** 2).sqrt()
            standardised = standardised.clamp(-CLIP_START, CLIP_START) + standardised.sign() * bent
        if len(self.ramp_features):
            ramps = (raw[:, self.ramp_features] - self.ramp_starts) / (self.ramp_ends - self.ramp_starts)
            standardised = torch.cat([standardised, ramps.clamp(0, 1) - 0.5], 1)
        output = self.network(standardised.to(self.network.layers[0].weight.dtype))
        if self.target_standardizer is None:
            return output
        mean, deviation = (standardised.new_tensor(self.target_standardizer[name]) for name in ("mean", "deviation"))
        targets = output * deviation + mean
        logarithmic = self.target_standardizer.get("logarithmic", [])
        targets[:, logarithmic] = targets[:, logarithmic].exp()
        return targets


def load(path: str | Path) -> Model:
    """The model, ready for inference. Raises ValueError for a file that PyTorch cannot run."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            version, kind = metadata.get("backburn_version"), metadata.get("kind")
            if version not in VERSIONS or kind not in KINDS:
                raise ValueError(f"it is {kind} of version {version}, not one of {KINDS} in a version of {VERSIONS}")
            state = json.loads(metadata["state"])
            network = Network(state["network"], stored({name: file.get_tensor(name) for name in file.keys()}))
    except (SafetensorError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
    return Model(network, state["data"]).eval()


def export_onnx(model: Model, path: Path) -> None:
    """The graph takes `samples`, a batch of raw samples of any size in float32, and gives `outputs`."""
    example, batch = torch.zeros(2, *model.sample_shape), {0: torch.export.Dim("batch")}
    names = {"input_names": ["samples"], "output_names": ["outputs"]}
    torch.onnx.export(model, (example,), path, dynamic_shapes=(batch,), external_data=False, verbose=False, **names)


@torch.inference_mode()
def compare(model: Model, data: Path, predictions: Path) -> None:
    """Raises ValueError unless every probability or score agrees."""
    rows = torch.from_numpy(samples.read(data, model.d_input, model.feature_names))
    actual = torch.cat([model(batch) for batch in rows.split(BATCH)]).double()
    if model.network.output == "cross_entropy":
        actual = actual.softmax(1)
    elif model.network.output == "sigmoid":
        actual = actual.sigmoid()
    # The values follow a classifier's label, and ids may follow them.
    first = 1 if model.class_names else 0
    with predictions.open(newline="", encoding="utf-8") as file:
        table = [[float(cell) for cell in row[first : first + actual.shape[1]]] for row in list(csv.reader(file))[1:]]
    expected = torch.tensor(table, dtype=torch.float64)
    if expected.shape != actual.shape:
        raise ValueError(f"{predictions}: it holds {list(expected.shape)} values, not {list(actual.shape)}")
    # A score may be large, so it is held to a relative tolerance.
    worst, row = ((actual - expected).abs() / expected.abs().clamp(min=1)).amax(1).max(0)
    if not worst <= TOLERANCE:
        raise ValueError(f"{predictions}: sample {int(row) + 1} differs by {float(worst):.1e}")
    print(f"{len(rows)} samples agree within {float(worst):.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="an export or a checkpoint")
    parser.add_argument("--data", type=Path, help="a CIFAR-10 .bin file, an IDX file or a CSV of numbers")
    parser.add_argument("--predictions", type=Path, help="the CSV that `predict` wrote for that data")
    parser.add_argument("--onnx", type=Path, help="the ONNX file to write, which needs `onnx` and `onnxscript`")
    arguments = parser.parse_args()
    if bool(arguments.data) != bool(arguments.predictions):
        parser.error("--data and --predictions go together")
    try:
        model = load(arguments.file)
        if arguments.data:
            compare(model, arguments.data, arguments.predictions)
        if arguments.onnx:
            export_onnx(model, arguments.onnx)
        elif not arguments.data:
            print(model)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
