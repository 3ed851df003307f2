"""Finding a task's network: in a site's own folder, or among the bundled weights."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from photopeak.errors import RefusalError
from photopeak.models.cards import ModelCard
from photopeak.models.runtime import Network, compile_network
from photopeak.version import VERSION

BUNDLED = Path(__file__).with_name("weights")
TASKS = ("organs", "lesions", "triage", "landmarks", "identity")
_COMPILER = ThreadPoolExecutor(1)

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
    located = _located(task, folder)
    card = _card(*located)
    return Model(_compiling(*located).result(), card)


def start_loading(tasks: Sequence[str], folder: Path | None = None) -> None:
    """On another core, while the caller reads its study."""
    for task in tasks:
        located = _located(task, folder)
        _card(*located)
        _compiling(*located)


def read_card(task: str, folder: Path | None = None) -> ModelCard:
    """Without the time that it takes to load the network."""
    return _card(*_located(task, folder))


def versions_of(folder: Path | None) -> dict[str, str]:
    return {"photopeak": VERSION} | {task: read_card(task, folder).version for task in TASKS}


def save_model(onnx: bytes, card: ModelCard, folder: Path) -> None:
    for suffix, content in (
        ("onnx", onnx),
        ("json", f"{card.model_dump_json(indent=2)}\n".encode()),
    ):
        partial = folder / f"{card.task}.partial"
        partial.write_bytes(content)
        partial.replace(folder / f"{card.task}.{suffix}")


def record_results(task: str, folder: Path, results: Sequence[str]) -> None:
    card = read_card(task, folder).model_copy(update={"results": tuple(results)})
    save_model((folder / f"{task}.onnx").read_bytes(), card, folder)


def _located(task: str, folder: Path | None) -> tuple[Path, int]:
    """A site's folder may hold only some tasks; the rest stay as bundled."""
    if folder is not None and not any(folder.glob("*.onnx")):
        raise RefusalError(
            f"There are no models in {folder}.", "Give the --out folder of `photopeak train`."
        )
    path = (folder or BUNDLED) / f"{task}.onnx"
    if not path.exists():
        path = BUNDLED / path.name
    return path.resolve(), path.stat().st_mtime_ns


@lru_cache(maxsize=16)
def _compiling(path: Path, _modified_ns: int) -> Future[Network]:
    return _COMPILER.submit(compile_network, path)


@lru_cache(maxsize=16)
def _card(path: Path, _modified_ns: int) -> ModelCard:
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
    return card
