"""The `torch` kind."""

from evenstep.errors import SetupError
from evenstep.kernels.device import Device
from evenstep.models.model import needing
from evenstep.models.user import FileSpec, Predict


class TorchSpec(FileSpec):
    """A `torch.export` archive."""

    def wants_gpu(self, *, insisted: bool) -> bool:
        return self.device is None and torch_wants_gpu("torch", insisted=insisted)

    def _load(self, device: Device) -> Predict:
        with needing("a torch model", "torch"):
            from evenstep.models.torch.archive import load_archive
        return load_archive(self._existing_path(), device)


def torch_wants_gpu(extra: str, *, insisted: bool) -> bool:
    with needing(f"a {extra} model", extra):
        import torch
    if insisted and not torch.cuda.is_available():
        raise SetupError(f"PyTorch {torch.__version__} cannot use this GPU; install a build for the driver's CUDA")
    return bool(torch.cuda.is_available())
