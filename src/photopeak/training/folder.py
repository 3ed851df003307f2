"""The folder that a training command fills: checked before the work, and given the model after."""

import hashlib
import tempfile
from pathlib import Path
from typing import Any

from photopeak.errors import refusing_unwritable
from photopeak.models.cards import ModelCard
from photopeak.models.store import save_model
from photopeak.version import VERSION


def prepare_folder(folder: Path) -> None:
    with refusing_unwritable(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def save_with_card(onnx: bytes, out: Path, task: str, options: str, **fields: Any) -> ModelCard:
    """`options` are the command's, and `fields` are the rest of the card."""
    card = ModelCard(
        task=task,
        sha256=hashlib.sha256(onnx).hexdigest(),
        photopeak_version=VERSION,
        command=f"photopeak train {task} DATA --out MODELS {options}".strip(),
        **fields,
    )
    with refusing_unwritable(out):
        save_model(onnx, card, out)
    return card
