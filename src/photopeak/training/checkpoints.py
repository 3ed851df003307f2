"""A run's weights and optimiser state, in one safetensors file that is replaced whole."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from photopeak.errors import RefusalError

_FORMAT_VERSION = "1"


def save_checkpoint(path: Path, tensors: dict[str, Tensor], step: int, settings: str) -> None:
    partial = path.with_suffix(".partial")
    save_file(
        {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()},
        partial,
        {"format_version": _FORMAT_VERSION, "step": str(step), "settings": settings},
    )
    partial.replace(path)


def restore_checkpoint(path: Path, tensors: dict[str, Tensor], settings: str) -> int:
    """Fill the tensors in place, and return the steps already done: 0 with no checkpoint."""
    if not path.exists():
        return 0
    start_afresh = "Give the same options to resume, or another --out folder to start afresh."
    try:
        with safe_open(path, "pt") as file:
            if file.metadata()["settings"] != settings:
                raise RefusalError(f"{path} is from a run with other settings.", start_afresh)
            for name, tensor in tensors.items():
                tensor.detach().copy_(file.get_tensor(name))
            return int(file.metadata()["step"])
    except SafetensorError as error:
        raise RefusalError(f"{path} is damaged: {error}.", "Delete it to start afresh.") from None
