"""Finding nnU-Net's model folders, on disk or in a zip, and reading them without running code."""

import io
import pickle
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import torch
from pydantic import AliasPath, BaseModel, ConfigDict, Field, ValidationError

from photopeak.errors import RefusalError

_Place = Path | zipfile.Path
_Stored = TypeVar("_Stored", bound=BaseModel)
_DEEPEST = 4
"""As from TotalSegmentator's home: nnunet/results/DATASET/TRAINER."""
_LARGEST_FILE_GB = 4
_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
_SCALAR = np.float64(0).__reduce__()[0]
_NUMPY_GLOBALS: list[Any] = [
    (_SCALAR, "numpy.core.multiarray.scalar"),  # as NumPy 1 saved it
    (_SCALAR, "numpy._core.multiarray.scalar"),
    np.dtype,
    *{type(np.dtype(code)) for code in "?U" + np.typecodes["AllInteger"] + np.typecodes["Float"]},
]


class Checkpoint(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    network_weights: dict[str, torch.Tensor]
    trainer_name: str
    configuration: str = Field(validation_alias=AliasPath("init_args", "configuration"))
    inference_allowed_mirroring_axes: tuple[int, ...] | None = None


@dataclass(frozen=True)
class ModelFolder:
    """A folder with `plans.json`, `dataset.json` and the folds."""

    place: _Place

    def __str__(self) -> str:
        return str(self.place)

    def read(self, name: str, kind: type[_Stored]) -> _Stored:
        content = _content(self.place / name)
        try:
            return kind.model_validate_json(content.decode("utf-8-sig", "replace"))
        except ValidationError as error:
            raise damaged(self.place / name, error) from None

    def folds(self, wanted: Sequence[str], checkpoint: str) -> dict[str, _Place]:
        """Each fold's checkpoint. As in nnU-Net, fold `all` is not mixed with numbered ones."""
        present = {
            one.name.removeprefix("fold_"): one / checkpoint
            for one in _inside(self.place)
            if re.fullmatch(r"fold_(\d+|all)", one.name)
        }
        chosen = [name.removeprefix("fold_") for name in wanted]
        chosen = chosen or [name for name in present if name != "all"] or ["all"]
        for name in chosen:
            if name not in present:
                cause = f"{self} has no fold {name}."
                advice = f"Give {{field}} one of {', '.join(present)}." if present else "Copy it."
                raise RefusalError(cause, advice, "missing", "fold")
            if not present[name].is_file():
                advice = "Leave that fold out, or give {field} another file's name."
                raise RefusalError(f"{present[name]} is missing.", advice, "missing", "checkpoint")
        return {name: present[name] for name in chosen}


def find_models(path: Path, opened: ExitStack) -> list[ModelFolder]:
    """The model folders in a folder or a zip. Zips stay open until `opened` ends."""
    if path.name == "plans.json" or path.name.startswith("fold_"):
        path = path.absolute().parent
    found = list(_search(_entered(path, opened), _DEEPEST))
    if path.is_dir() and not found:
        zips = (_entered(one, opened) for one in sorted(path.glob("[!.]*.zip")))
        found = [model for one in zips for model in _search(one, _DEEPEST)]
    if found:
        return found
    is_first_version = path.is_dir() and any(
        any(path.glob("*/" * depth + "plans.pkl")) for depth in range(_DEEPEST)
    )
    raise RefusalError(
        f"{path} is from nnU-Net v1, which is not supported."
        if is_first_version
        else f"There is no nnU-Net v2 model in {path}.",
        "Give the folder, or its zip, that has plans.json, dataset.json and fold_0 or fold_all.",
        "not_applicable" if is_first_version else "missing",
    )


def _entered(path: Path, opened: ExitStack) -> _Place:
    if path.is_dir():
        return path.absolute()
    try:
        return zipfile.Path(opened.enter_context(zipfile.ZipFile(path)))
    except _UNREADABLE:
        raise RefusalError(
            f"{path} is neither a folder nor a whole zip."
            if path.exists()
            else f"No {path} exists.",
            "Give the model's folder, or its zip.",
            "damaged" if path.exists() else "missing",
        ) from None


def _inside(place: _Place) -> list[_Place]:
    return [place / name for name in sorted(one.name for one in place.iterdir())]


def _size(place: _Place) -> int:
    if isinstance(place, Path):
        return place.stat().st_size
    return cast(zipfile.ZipFile, place.root).getinfo(place.at).file_size


def _search(place: _Place, depth: int) -> Iterator[ModelFolder]:
    inside = _inside(place)
    names = [one.name for one in inside]
    # nnU-Net also copies the plans beside its predictions, which have no folds.
    if "plans.json" in names and any(name.startswith("fold_") for name in names):
        yield ModelFolder(place)
    elif depth:
        for one in inside:
            if one.is_dir() and not one.name.startswith((".", "__MACOSX")):
                with suppress(PermissionError):
                    yield from _search(one, depth - 1)


def _content(place: _Place) -> bytes:
    advice = "Copy or download the model again."
    if not place.is_file():
        raise RefusalError(f"{place} is missing.", advice, "missing")
    try:
        if _size(place) > _LARGEST_FILE_GB * 2**30:
            cause = f"{place} is larger than {_LARGEST_FILE_GB} GB."
            raise RefusalError(cause, "Import a smaller model.", "too_large")
        return place.read_bytes()
    except _UNREADABLE as error:
        raise RefusalError(f"{place} cannot be read: {error}.", advice, "damaged") from None


def read_checkpoint(place: _Place) -> Checkpoint:
    """Its tensors and plain values. A pickle that names anything else is refused, not run."""
    content = _content(place)
    try:
        with (
            torch.serialization.safe_globals(_NUMPY_GLOBALS),
            warnings.catch_warnings(action="ignore"),
        ):
            stored = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        return Checkpoint.model_validate(stored)
    except ValidationError as error:
        raise damaged(place, error) from None
    except Exception as error:  # A damaged pickle can raise nearly anything.
        named = re.search(r"GLOBAL (\S+)", str(error))
        if named and isinstance(error, pickle.UnpicklingError):
            raise RefusalError(
                f"{place} would run code ({named[1]}), so it was not loaded.",
                "Import only checkpoints that hold weights and plain values, as nnU-Net's do.",
                "invalid",
            ) from None
        raise RefusalError(
            f"{place} is damaged, or is not a checkpoint of weights alone.",
            "Copy or download the model again.",
            "damaged",
        ) from None


def damaged(what: object, error: ValidationError) -> RefusalError:
    first = error.errors()[0]
    where = f", at {'.'.join(map(str, first['loc']))}" if first["loc"] else ""
    return RefusalError(
        f"{what} is not as nnU-Net v2 writes it{where}: {first['msg']}.",
        "Copy or download the model again.",
        "damaged",
    )


def unsupported(what: str, supported: str) -> RefusalError:
    return RefusalError(
        f"{what} is not supported.", f"Photopeak runs {supported}.", "not_applicable"
    )
