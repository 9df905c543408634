"""Loading a checkpoint with the chronos-forecasting package, as the model for its family."""

import torch
from chronos import BaseChronosPipeline
from transformers.utils.logging import disable_progress_bar

from evenstep.errors import SetupError, quote
from evenstep.kernels.device import Device
from evenstep.models.chronos.bolt import Bolt
from evenstep.models.chronos.model import ChronosModel
from evenstep.models.chronos.multivariate import Chronos2, Chronos3
from evenstep.models.model import Model
from evenstep.models.torch.context import TorchContext

# By name, since Chronos3Pipeline exists only from chronos-forecasting 3.0.
_MODELS: dict[str, type[ChronosModel]] = {
    "ChronosBoltPipeline": Bolt,
    "Chronos2Pipeline": Chronos2,
    "Chronos3Pipeline": Chronos3,
}


def load_chronos(name: str, precision: str, device: Device) -> Model:
    torch_context = TorchContext(device)
    disable_progress_bar()
    try:
        pipeline = BaseChronosPipeline.from_pretrained(
            name, dtype=torch.bfloat16 if precision == "bfloat16" else torch.float32
        )
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot load the Chronos model {quote(name)}: {str(error).splitlines()[0]}") from None
    kind = _MODELS.get(type(pipeline).__name__)
    if kind is None:
        raise SetupError(f"{quote(name)} is not a Chronos-Bolt, Chronos-2 or Chronos-3 model")
    with torch_context.running():
        pipeline.model.to(torch_context.device).eval()
        if device.memory is None:
            # The weights are mapped from their file, and would change if it were overwritten.
            for weights in pipeline.model.parameters():
                weights.data = weights.data.clone()
    return kind(pipeline, device, torch_context, precision == "tf32")
