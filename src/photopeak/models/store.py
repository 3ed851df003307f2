"""Finding a task's network: in a site's own folder, or among the bundled weights."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from photopeak.errors import RefusalError
from photopeak.models.cards import ModelCard
from photopeak.models.runtime import Network, compile_network

BUNDLED = Path(__file__).with_name("weights")

_Settings = TypeVar("_Settings", bound=BaseModel)


@dataclass(frozen=True)
class Model:
    network: Network
    card: ModelCard

    def settings(self, kind: type[_Settings]) -> _Settings:
        try:
            return kind.model_validate(self.card.settings)
        except ValidationError:
            raise RefusalError(
                f"The settings in the {self.card.task} model's card are damaged.",
                "Restore the card, or train the model again.",
            ) from None


def load_model(task: str, folder: Path | None = None) -> Model:
    """A site's folder may hold only some tasks; the rest stay as bundled."""
    if folder is not None and not any(folder.glob("*.onnx")):
        raise RefusalError(
            f"There are no models in {folder}.", "Give the --out folder of `photopeak train`."
        )
    path = (folder or BUNDLED) / f"{task}.onnx"
    if not path.exists():
        path = BUNDLED / path.name
    return _load(path.resolve(), path.stat().st_mtime_ns)


def save_model(onnx: bytes, card: ModelCard, folder: Path) -> None:
    for suffix, content in (
        ("onnx", onnx),
        ("json", f"{card.model_dump_json(indent=2)}\n".encode()),
    ):
        partial = folder / f"{card.task}.partial"
        partial.write_bytes(content)
        partial.replace(folder / f"{card.task}.{suffix}")


def record_results(task: str, folder: Path, results: Sequence[str]) -> None:
    card = load_model(task, folder).card.model_copy(update={"results": tuple(results)})
    save_model((folder / f"{task}.onnx").read_bytes(), card, folder)


@lru_cache(maxsize=8)
def _load(path: Path, _modified_ns: int) -> Model:
    card_path = path.with_suffix(".json")
    copy_both = "Copy the .onnx and .json files that `photopeak train` wrote together."
    try:
        card = ModelCard.model_validate_json(card_path.read_bytes())
    except (OSError, ValidationError):
        raise RefusalError(
            f"{card_path} is missing, damaged, or from a newer Photopeak.", copy_both
        ) from None
    if card.task != path.stem or card.sha256 != hashlib.sha256(path.read_bytes()).hexdigest():
        raise RefusalError(f"{path} is not the network that its card describes.", copy_both)
    return Model(compile_network(path), card)
