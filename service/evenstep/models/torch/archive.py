"""Loading and running a `torch.export` archive."""

from pathlib import Path

import torch
from torch.export.passes import move_to_device_pass

from evenstep.core.arrays import Array
from evenstep.errors import ModelError
from evenstep.kernels.device import Device
from evenstep.models.torch.context import TorchContext
from evenstep.models.user import Predict


def load_archive(path: Path, device: Device) -> Predict:
    torch_context = TorchContext(device)
    with torch_context.running():
        # `.to` would miss the devices that are written into the graph.
        network = move_to_device_pass(torch.export.load(path), torch_context.device).module()

    def predict(windows: Array, _: tuple[int, ...]) -> Array:
        with torch_context.running():
            result = network(torch_context.tensor(windows))
            if not isinstance(result, torch.Tensor):
                raise ModelError(f"the model gave a {type(result).__name__}, not one tensor")
            return torch_context.array(result)

    return predict
