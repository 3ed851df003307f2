"""A run of the Organ CNN or the Detection CNN: from cases to an ONNX file and its card."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from photopeak.anatomy import LESION_CHANNELS, LESION_CLASSES, ORGAN_CHANNELS, Organ
from photopeak.cohorts import (
    Case,
    MaskChoice,
    each_checked,
    find_cases,
    is_for_simulation,
    read_cases,
    read_shapes,
    shape_files,
)
from photopeak.detection import MarkSettings
from photopeak.errors import RefusalError
from photopeak.models import ModelCard, Models
from photopeak.training.device import HAS_GPU
from photopeak.training.folder import prepare_folder, save_with_card
from photopeak.training.volumes.cache import Cache
from photopeak.training.volumes.cohort import CohortSource, has_disease_anywhere
from photopeak.training.volumes.loop import Run, StepReport, fit
from photopeak.training.volumes.network import Pretrained, UNet, to_onnx
from photopeak.training.volumes.pool import ExampleSource, default_workers
from photopeak.training.volumes.recipes import Recipe, Stage
from photopeak.training.volumes.simulated import SimulatedSource

_CHANNELS_AND_CLASSES = {
    "organs": (ORGAN_CHANNELS, len(Organ)),
    "lesions": (LESION_CHANNELS, len(LESION_CLASSES)),
}


@dataclass(frozen=True)
class TrainingRequest:
    task: str
    data: Path
    out: Path
    recipe: Recipe
    seed: int = 0
    excluded: tuple[str, ...] = ()
    models: Models = field(default_factory=Models)
    start_from: str | None = None
    workers: int | None = None
    masks: MaskChoice = field(default_factory=MaskChoice)
    trusts_empty_masks: bool = False
    cache: Path | None = None
    is_lungs_only: bool = False
    """Whether lesions that lie clear of the lungs are background, however many there are."""
    options: str = ""
    """As they were typed, for the card."""
    earlier: tuple[Stage, ...] = ()
    """The runs that made the weights to start from, for the card."""


@dataclass(frozen=True)
class _Data:
    source: ExampleSource
    cases: dict[str, str]
    description: str
    organ_model: str = ""
    signatures: tuple[str, ...] = ()
    anywhere: bool = False


def train(
    request: TrainingRequest,
    report: StepReport = lambda _step, _loss: None,
    note: Callable[[str], None] = lambda _text: None,
) -> ModelCard:
    """Resumes from the checkpoint in `out`, if there is one."""
    task, out, recipe, seed = request.task, request.out, request.recipe, request.seed
    start = Pretrained(task, request.start_from) if request.start_from else None
    recipe = start.fine_tuning(recipe) if start else recipe
    prepare_folder(out)
    is_simulated = is_for_simulation(request.data)
    data = _simulated(request, recipe) if is_simulated else _real(request, recipe, note)

    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    network = UNet(*_CHANNELS_AND_CLASSES[task], recipe.widths, recipe.leak)
    if start:
        start.fill(network)
    origin = start.card.version if start else ""
    settings = json.dumps([recipe.model_dump(), seed, data.cases, data.signatures, origin])
    workers = default_workers(HAS_GPU) if request.workers is None else request.workers
    checkpoint = out / f"{task}.checkpoint.safetensors"
    outcome = fit(
        network, Run(recipe, seed, data.source, workers, checkpoint, settings), report, note
    )

    began = f", starting from version {origin}" if start else ""
    earlier = [stage.model_dump() for stage in request.earlier]
    thresholds = MarkSettings.model_validate(
        (start.card.settings if start else {}) | {"anywhere": data.anywhere}
    )
    return save_with_card(
        to_onnx(network),
        out,
        task,
        request.options,
        seed=seed,
        recipe=recipe.model_dump() | ({"earlier_stages": earlier} if earlier else {}),
        cases=data.cases,
        organ_model=data.organ_model,
        data=data.description,
        settings=thresholds.model_dump() if task == "lesions" else {},
        results=(f"{outcome}{began}.",),
    )


def _real(request: TrainingRequest, recipe: Recipe, note: Callable[[str], None]) -> _Data:
    cases = find_cases(request.data, request.task, request.excluded)
    cache = Cache(
        request.cache or request.out / "cache",
        request.task,
        recipe.finest_mm,
        request.masks,
        request.trusts_empty_masks,
        request.models,
    )
    note(f"Checking and caching {len(cases)} cases in {cache.folder}")
    entries = each_checked(cases, cache.entry)
    if anywhere := not request.is_lungs_only and has_disease_anywhere(entries):
        note("Lesions lie outside the lungs too, so the whole scans are cached and learned from")
        entries = each_checked(cases, replace(cache, is_whole=True).entry)
    elif lungless := [entry.name for entry in entries if not entry.shows_lungs]:
        raise RefusalError(
            f"The CT shows no lungs in {', '.join(lungless)}.",
            "Give studies of the chest, or leave those out with {field}.",
            "not_applicable",
            "exclude",
        )
    elif strays := [entry.name for entry in entries if entry.has_other_lesion]:
        note(f"Lesions clear of the lungs are taught as background in: {', '.join(strays)}")
    source = CohortSource(request.task, entries, recipe, request.seed, anywhere)
    if empty := [entry.name for entry in entries if entry.is_empty]:
        note(f"Taken as negative, since their masks are empty: {', '.join(empty)}")
    note(source.description)
    signatures = tuple(entry.folder.name for entry in entries)
    organ_version = request.models.card("organs").version
    return _Data(source, source.roles, source.description, organ_version, signatures, anywhere)


def _simulated(request: TrainingRequest, recipe: Recipe) -> _Data:
    cases, shapes = (
        read_cases(request.data, request.excluded),
        read_shapes(request.data, "training"),
    )
    source = SimulatedSource(request.task, cases, shapes, recipe, request.seed)
    description = "Simulated from the cases listed, and from the procedural body"
    if shapes:
        patients = len(shape_files(request.data, "training"))
        description += f", with the tumour shapes of {patients} patients"
    version = ""
    if request.task == "lesions" and any(case.labels is None for case in cases):
        organ_model = request.models.load("organs")
        source.label_with(organ_model.network)
        version = organ_model.card.version
    return _Data(source, {c.name: _contents(c) for c in cases}, f"{description}.", version)


def _contents(case: Case) -> str:
    if case.labels is None:
        return "real CT, model-labelled; used only if it shows a chest"
    return "label map" if case.ct is None else "label map and real CT"
