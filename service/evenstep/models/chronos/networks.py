"""Loading a checkpoint with the chronos-forecasting package, as the model for its family."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from chronos import BaseChronosPipeline
from transformers.utils.logging import disable_progress_bar

from evenstep.errors import SetupError, quote
from evenstep.kernels.device import Device
from evenstep.models.chronos.bolt import Bolt
from evenstep.models.chronos.bolt_forward import BoltForward
from evenstep.models.chronos.chronos2_forward import Chronos2Forward
from evenstep.models.chronos.fused_layers import FusedLayers
from evenstep.models.chronos.layers import Layers, UnknownNetworkError
from evenstep.models.chronos.model import ChronosModel
from evenstep.models.chronos.multivariate import Chronos2, Chronos3
from evenstep.models.model import Model
from evenstep.models.torch.context import TorchContext

log = logging.getLogger(__name__)

# By name, since Chronos3Pipeline exists only from chronos-forecasting 3.0.
_FAMILIES: dict[str, tuple[type[ChronosModel], Callable[[Layers, Any], Callable[..., Any]] | None]] = {
    "ChronosBoltPipeline": (Bolt, BoltForward),
    "Chronos2Pipeline": (Chronos2, Chronos2Forward),
    "Chronos3Pipeline": (Chronos3, None),
}


def load_chronos(name: str, precision: str, device: Device) -> Model:
    """With our own forward pass where that covers the checkpoint, and else with the stock network."""
    torch_context = TorchContext(device)
    pipeline = _read(name, torch.float32)
    if type(pipeline).__name__ not in _FAMILIES:
        raise SetupError(f"{quote(name)} is not a Chronos-Bolt, Chronos-2 or Chronos-3 model")
    kind, own_forward = _FAMILIES[type(pipeline).__name__]
    if own_forward and (layers := _layers_for(precision, device, torch_context)):
        try:
            with torch_context.running():
                forward = own_forward(layers, pipeline.model)
        except UnknownNetworkError as error:
            log.info("running the slower stock Chronos network", extra={"model": name, "cause": str(error)})
        else:
            return kind(pipeline, device, torch_context, forward=forward)

    if precision == "bfloat16":
        pipeline = _read(name, torch.bfloat16)  # a cast would also round the buffers that must stay in float32
    with torch_context.running():
        pipeline.model.to(torch_context.device).eval()
        if device.memory is None:
            # The weights are mapped from their file, and would change if it were overwritten.
            for weights in pipeline.model.parameters():
                weights.data = weights.data.clone()
    # TF32 has the digits of float16 and the range of float32, which an unknown network may need.
    return kind(pipeline, device, torch_context, tf32=precision in ("tf32", "float16"))


def _read(name: str, dtype: Any) -> Any:
    disable_progress_bar()
    try:
        return BaseChronosPipeline.from_pretrained(name, dtype=dtype)
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot load the Chronos model {quote(name)}: {str(error).splitlines()[0]}") from None


def _layers_for(precision: str, device: Device, torch_context: TorchContext) -> Layers | None:
    if device.memory:
        return FusedLayers(torch_context.device, device.xp, split=precision in ("float32", "tf32"))
    return None if precision == "bfloat16" else Layers(torch_context.device)
