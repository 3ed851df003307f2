"""The networks in use: a site's own where its folder has them, and else the bundled ones."""

import hashlib
import json
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from photopeak.errors import RefusalError, check_format
from photopeak.files import Destination, stored_value
from photopeak.models.cards import ModelCard
from photopeak.models.runtime import Network, compile_network
from photopeak.version import VERSION

if TYPE_CHECKING:
    from photopeak.models.imported import ImportedModel

BUNDLED = Path(__file__).with_name("weights")
TASKS = ("organs", "anatomy", "lesions", "triage", "landmarks", "identity", "chest")
IMPORTED_TASKS: tuple[Literal["lesions", "organs"], ...] = ("lesions", "organs")
NON_COMMERCIAL = {
    "triage": "the MIP network's second look for tumours, which learned from real scans",
    "landmarks": "the identity check's weight from the whole body",
    "identity": "the identity check's sex and age from the PET",
    "same-patient": "the check that two studies are of one patient, by their anatomy",
}
"""The bundled weights that are for non-commercial use, and what a site loses without each."""

_TABLE = "decision.json"
"""The one card that has no network."""
_CHOICES = "choices.json"

_Settings = TypeVar("_Settings", bound=BaseModel)


@dataclass(frozen=True)
class Model:
    network: Network
    card: ModelCard

    def settings(self, kind: type[_Settings]) -> _Settings:
        return _settings(kind, self.card.settings, self.card.task)


class Models:
    """It compiles each network once. Sent to another process, it stands for the same folder."""

    def __init__(self, folder: Path | None = None) -> None:
        if folder and not any(any(folder.glob(name)) for name in ("*.onnx", _TABLE, _CHOICES)):
            raise RefusalError(
                f"There are no models in {folder}.",
                "Give {field} the folder that `photopeak train` or `photopeak models` wrote.",
                "missing",
                "models",
            )
        self.folder = folder
        self._cards: dict[str, ModelCard] = {}
        self._networks: dict[str, Future[Network]] = {}
        self._compiler, self._starting = ThreadPoolExecutor(1), threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return open_models, (self.folder,)

    @property
    def versions(self) -> dict[str, str]:
        """The program's version, and each model's."""
        networks = {task: self.card(task).version for task in self.tasks}
        for task, model in self._imported.items():
            networks[f"imported {task}"] = f"{model.name} {model.card.version} in {model.precision}"
        table = hashlib.sha256(json.dumps(self._table).encode()).hexdigest()[:12]
        return {"photopeak": VERSION, **networks, "decision": table}

    @cached_property
    def tasks(self) -> tuple[str, ...]:
        """Those of `TASKS` that are in use."""
        return tuple(filter(self.has, TASKS))

    def has(self, task: str) -> bool:
        """False where the only weights are non-commercial, and the site omits those."""
        return task not in NON_COMMERCIAL or self.is_own(task) or not self._omits_non_commercial

    def is_own(self, task: str) -> bool:
        """Whether the site's folder has a network in place of the bundled one."""
        return self._path(f"{task}.onnx").parent != BUNDLED

    @property
    def losses(self) -> list[str]:
        """What the site does without, as it omits the non-commercial weights."""
        return [loss for task, loss in NON_COMMERCIAL.items() if not self.has(task)]

    @cached_property
    def _omits_non_commercial(self) -> bool:
        path = self._path(_CHOICES)
        if not path.exists():
            return False
        check_format(path, stored_value(path, "format_version"), 1)
        if not isinstance(is_used := stored_value(path, "uses_non_commercial"), bool):
            advice = "Choose again with `photopeak models non-commercial`."
            raise RefusalError(f"{path} is damaged.", advice, "damaged", "models")
        return not is_used

    def imported(self, task: Literal["lesions", "organs"]) -> "ImportedModel | None":
        """The nnU-Net model that the site imported for a task. The bundled ones still run."""
        return self._imported.get(task)

    @cached_property
    def _imported(self) -> "dict[str, ImportedModel]":
        folder = self.folder
        tasks = [t for t in IMPORTED_TASKS if folder and _holds_imported(folder, t)]
        if not (folder and tasks):
            return {}
        from photopeak.models.imported import ImportedModel

        return {task: ImportedModel(folder / f"{imported_stem(task)}.json", task) for task in tasks}

    @property
    def extra_seconds(self) -> float:
        """The most time that the imported models add to a study."""
        return sum((model.seconds for model in self._imported.values()), 0.0)

    @property
    def extra_bytes(self) -> int:
        """The most memory that the imported models add, as they run one after the other."""
        return max((model.bytes for model in self._imported.values()), default=0)

    def table(self, kind: type[_Settings]) -> _Settings:
        """The settings of the decision's card."""
        return _settings(kind, self._table, "decision")

    @cached_property
    def _table(self) -> Any:
        path = self._path(_TABLE)
        check_format(path, stored_value(path, "format_version"), 1)
        return stored_value(path, "settings")

    def card(self, task: str) -> ModelCard:
        """A task's card, without the time that it takes to load its network."""
        if not self.has(task):
            raise RefusalError(
                f"The {task} network's weights are non-commercial, and this site omits those.",
                "Train your own into the folder that {field} names.",
                "missing",
                "models",
            )
        if task not in self._cards:
            self._cards[task] = _checked_card(self._path(f"{task}.onnx"))
        return self._cards[task]

    def load(self, task: str) -> Model:
        card = self.card(task)
        self.start_loading([task])
        return Model(self._networks[task].result(), card)

    def start_loading(self, tasks: Iterable[str] = TASKS) -> None:
        """On another core, while the caller reads its study."""
        for task in filter(self.has, tasks):
            self.card(task)
            with self._starting:
                if task not in self._networks:
                    path = self._path(f"{task}.onnx")
                    self._networks[task] = self._compiler.submit(compile_network, path)

    def _path(self, name: str) -> Path:
        own = (self.folder or BUNDLED) / name
        return own if own.exists() else BUNDLED / own.name


def imported_stem(task: str) -> str:
    """How the names of an imported model's files begin."""
    return f"imported-{task}"


def _holds_imported(folder: Path, task: str) -> bool:
    """Half a copy counts, so that it is refused and the bundled model does not pass for it."""
    return any((folder / f"{imported_stem(task)}{end}").exists() for end in (".json", "-1.onnx"))


def choose_non_commercial(folder: Path, is_used: bool) -> None:
    """Records in a site's folder whether the bundled non-commercial weights are used."""
    with Destination(folder, "choice of weights", is_own=lambda: True).staged() as stage:
        choices = {"format_version": 1, "uses_non_commercial": is_used}
        (stage / _CHOICES).write_bytes(f"{json.dumps(choices)}\n".encode())


def open_models(folder: str | Path | None = None) -> Models:
    """The folder's `Models`: the same object as last time, unless its files have changed.

    For the interfaces alone, so that a loop over studies compiles no network twice.
    """
    path = None if folder is None else Path(folder).absolute()
    files = sorted([*path.glob("*.onnx"), *path.glob("*.json")]) if path else []
    return _opened(path, tuple((file.name, file.stat().st_mtime_ns) for file in files))


@lru_cache(maxsize=2)
def _opened(folder: Path | None, _file_times: object) -> Models:
    return Models(folder)


def _settings(kind: type[_Settings], stored: Any, task: str) -> _Settings:
    try:
        return kind.model_validate(stored)
    except ValidationError as error:
        where = ".".join(map(str, ("settings", *error.errors()[0]["loc"])))
        raise RefusalError(
            f"The settings in the {task} model's card are damaged, at {where}.",
            "Restore the card, or train the model again.",
            "damaged",
            "models",
        ) from None


def _checked_card(path: Path) -> ModelCard:
    card_path = path.with_suffix(".json")
    copy_both = "Copy the .onnx and .json files that `photopeak train` wrote together."
    try:
        card = ModelCard.model_validate_json(card_path.read_bytes())
    except (OSError, ValidationError):
        check_format(card_path, stored_value(card_path, "format_version"), 1)
        raise RefusalError(
            f"{card_path} is missing or damaged.", copy_both, "damaged", "models"
        ) from None
    if card.task != path.stem or card.sha256 != hashlib.sha256(path.read_bytes()).hexdigest():
        raise RefusalError(
            f"{path} is not the network that its card describes.", copy_both, "conflict", "models"
        )
    return card
