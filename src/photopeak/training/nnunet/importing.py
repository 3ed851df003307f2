"""From nnU-Net's folders to ONNX files and a card."""

import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from photopeak.errors import RefusalError
from photopeak.files import Destination
from photopeak.models import ImportedCard, Part, imported_stem
from photopeak.training.nnunet.folder import (
    Checkpoint,
    ModelFolder,
    damaged,
    find_models,
    read_checkpoint,
)
from photopeak.training.nnunet.graph import UNetGraph
from photopeak.training.nnunet.meaning import (
    PAIRS,
    PARTS,
    Dataset,
    Preset,
    check_is_suv,
    images_of,
    organ_names,
    orientation_of,
    preset_of,
    tumour_labels,
)
from photopeak.training.nnunet.plans import Plans
from photopeak.version import VERSION

_TRAINERS = re.compile(
    r"autoPET3_Trainer|nnUNetTrainer(_?(\d+ep(ochs?)?|\d+en\d|\d{3}|BN|DA5|NoDA|DA|(Seg)?[Oo]rd0"
    r"|NoMirroring|onlyMirror01|noDummy2DDA|NoDeepSupervision|warmup|CosAnneal|Vanilla|Ada[mn]"
    r"|Dice|CE|Top[kK]10|Loss|LS01|noSmooth|probabilisticOversampling))*"
)
"""nnU-Net's own, in any combination, and LesionTracer's: none changes what a layer does."""
_SHORTEST_STEP = 0.1


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """What a folder does not say, and how its model is to run."""

    channels: str | None = None
    label: Sequence[str] = ()
    organ: Sequence[str] = ()
    orientation: str | None = None
    fold: Sequence[str] = ()
    checkpoint: str = "checkpoint_final.pth"
    trust_trainer: bool = False
    mirror: bool = False
    step: float = 0.5
    precision: Literal["float32", "bfloat16"] = "float32"
    name: str | None = None
    licence: str | None = None


@dataclass
class _Source:
    """One model folder, and what has been read of it."""

    folder: ModelFolder
    plans: Plans = field(init=False)
    dataset: Dataset = field(init=False)

    def __post_init__(self) -> None:
        self.plans = self.folder.read("plans.json", Plans)
        self.dataset = self.folder.read("dataset.json", Dataset)

    def preset(self, trainer: str = "") -> Preset:
        names = [self.plans.dataset_name, *re.split(r"[/\\]", str(self.folder).rstrip("/"))[-2:-1]]
        stated = self.dataset.licence if isinstance(self.dataset.licence, str) else ""
        own = Preset("{dataset}", f"Its data: {stated}" if stated else "Not stated.")
        preset = preset_of([*names, trainer], len(self.dataset.channel_names)) or own
        return replace(preset, name=preset.name.format(dataset=names[0]))


def import_model(
    paths: Sequence[Path],
    task: Literal["lesions", "organs"],
    out: Path,
    options: ImportOptions,
    progress: Callable[[str], None] = lambda _stage: None,
) -> tuple[ImportedCard, list[str]]:
    """The card of the model that it writes to `out`, and notes for the user."""
    _check(task, options)
    destination = Destination(out, f"imported {task} model", is_own=lambda: True)
    with ExitStack() as opened:
        found = {str(one): one for path in paths for one in find_models(path, opened)}
        sources, notes = _one_model([_Source(one) for one in found.values()])
        with destination.staged() as stage:
            writer = _Writer(stage, task, options, progress)
            try:
                parts = [writer.part(source) for source in sources]
            except ValidationError as error:
                raise damaged("plans.json", error) from None
            names = writer.names if task == "lesions" else organ_names(writer.names, options.organ)
            card = ImportedCard(
                task=task,
                name=options.name or writer.preset.name,
                licence=options.licence or writer.preset.licence,
                photopeak_version=VERSION,
                labels=names,
                tumour_labels=writer.tumour,
                step=options.step,
                precision=options.precision,
                parts=tuple(parts),
            )
            text = f"{card.model_dump_json(indent=2)}\n"
            (stage / f"{imported_stem(task)}.json").write_bytes(text.encode())
    return card, notes


def _check(task: str, options: ImportOptions) -> None:
    if not _SHORTEST_STEP <= options.step <= 1:
        advice = f"Give {{field}} a share of the patch, from {_SHORTEST_STEP} to 1."
        raise RefusalError(f"A step of {options.step} is out of range.", advice, "invalid", "step")
    other = "organ" if task == "lesions" else "label"
    if getattr(options, other):
        cause = f"That choice of labels is not for a model of {task}."
        raise RefusalError(cause, "Leave out {field}.", "conflict", other)


def _one_model(sources: list[_Source]) -> tuple[list[_Source], list[str]]:
    """The one model, or TotalSegmentator's parts in their order."""
    parts = {source.preset().part: source for source in sources}
    if None in parts and len(sources) == 1:
        return sources, []
    if None in parts or len(parts) < len(sources):
        listed = "; ".join(str(source.folder) for source in sources[:12])
        advice = "Give one of them, or TotalSegmentator's five parts alone."
        raise RefusalError(f"There are {len(sources)} models: {listed}.", advice, "ambiguous")
    absent = ", ".join(str(number) for number in PARTS if number not in parts)
    note = f"Of the five parts, these are absent: {absent}. To use them, import all in one command."
    return [parts[number] for number in PARTS if number in parts], [note] if absent else []


@dataclass
class _Writer:
    """Writes each part's networks, and gathers what the card says of all of them."""

    stage: Path
    task: str
    options: ImportOptions
    progress: Callable[[str], None]
    names: dict[int, str] = field(default_factory=dict)
    tumour: tuple[int, ...] = ()
    preset: Preset = field(init=False)
    files: int = 0

    def part(self, source: _Source) -> Part:
        places = source.folder.folds(self.options.fold, self.options.checkpoint)
        scores, has_regions = len(source.dataset.scored_labels()), source.dataset.has_regions
        # Only differences between logits count, so the background's is taken from the others.
        scoring = np.eye(scores) if has_regions else np.c_[-np.ones(scores), np.eye(scores)]
        folds, fields = dict[str, str](), dict[str, Any]()
        for fold, place in places.items():
            self.progress(f"Converting {source.plans.dataset_name}, fold {fold}")
            checkpoint = read_checkpoint(place)
            self._check_trainer(checkpoint.trainer_name)
            if not folds:
                order, fields = self._described(source, checkpoint)
                network = source.plans.configuration(checkpoint.configuration).network()
            exported = UNetGraph(checkpoint.network_weights, network, order).exported(
                len(fields["channels"]), fields["patch"], scoring, may_stop_early=len(places) == 1
            )
            del checkpoint
            self.files += 1
            name = f"{imported_stem(self.task)}-{self.files}.onnx"
            (self.stage / name).write_bytes(exported.onnx)
            folds[name] = hashlib.sha256(exported.onnx).hexdigest()
        return Part(
            folds=folds,
            has_regions=has_regions,
            head=None if exported.head is None else exported.head.tolist(),
            operations=exported.operations,
            network_bytes=exported.network_bytes,
            **fields,
        )

    def _check_trainer(self, name: str) -> None:
        if not (self.options.trust_trainer or _TRAINERS.fullmatch(name[:100])):
            raise RefusalError(
                f"The trainer {name} is not known, and a trainer can change how a network runs.",
                "If it changes only the training, say so with {field}. Its code is never run.",
                "not_applicable",
                "trust_trainer",
            )

    def _described(
        self, source: _Source, checkpoint: Checkpoint
    ) -> tuple[list[int], dict[str, Any]]:
        """The network's axis for each of a part's, and the fields that its weights do not give."""
        plans, dataset, options = source.plans, source.dataset, self.options
        configuration = plans.configuration(checkpoint.configuration)
        self.preset = source.preset(checkpoint.trainer_name)
        images = images_of(dataset, plans, self.preset, options.channels)
        channels = [plans.channel(configuration, *pair) for pair in enumerate(images)]
        for index, channel in enumerate(channels):
            if (channel.image, channel.scaling) == ("pet", "fixed"):
                check_is_suv(plans.intensities[index].mean)
        if self.task == "lesions":
            self.tumour = tumour_labels(dataset, self.preset, options.label)
        mirrored = checkpoint.inference_allowed_mirroring_axes or ()
        if options.mirror and not mirrored:
            cause = "The model was trained without mirroring, so it cannot run with it."
            raise RefusalError(cause, "Leave out {field}.", "not_applicable", "mirror")
        # nnU-Net reads a file's axes in reverse, and then transposes them.
        in_file = orientation_of(plans, self.preset, mirrored, options.orientation)
        sides = [in_file[::-1][axis] for axis in plans.transpose_forward]
        order = [axis for pair in PAIRS for axis, side in enumerate(sides) if side in pair]
        taken, scored = max(self.names, default=0), dataset.scored_labels()
        self.names |= {taken + label: name for label, name in scored}
        forth, back = configuration.interpolations()
        return order, {
            "name": plans.dataset_name,
            "axes": "".join(sides[axis] for axis in order),
            "spacing_mm": [configuration.spacing[axis] for axis in order],
            "patch": tuple(configuration.patch_size[axis] for axis in order),
            "channels": channels,
            "forth": forth,
            "back": back,
            "labels": [taken + label for label, _ in scored],
            "mirrored_axes": [
                n for n, axis in enumerate(order) if options.mirror and axis in mirrored
            ],
        }
