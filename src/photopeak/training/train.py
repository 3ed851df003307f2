"""`photopeak train organs|lesions`: from a folder of cases to an ONNX file and its card."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import torch

from photopeak.cohorts.anatomies import Case, read_cases
from photopeak.errors import refusing_unwritable
from photopeak.imaging.organs import Organ
from photopeak.lung.inputs import LESION_CHANNELS, LESION_CLASSES, ORGAN_CHANNELS
from photopeak.models.cards import ModelCard
from photopeak.models.store import load_model, save_model
from photopeak.training.anatomies import AnatomyMix
from photopeak.training.checkpoints import load_weights
from photopeak.training.examples import lesion_example, organ_example
from photopeak.training.export import to_onnx
from photopeak.training.loop import Run, StepReport, fit
from photopeak.training.network import UNet
from photopeak.training.recipes import Recipe
from photopeak.version import VERSION

_TASKS = {
    "organs": (ORGAN_CHANNELS, len(Organ), organ_example),
    "lesions": (LESION_CHANNELS, len(LESION_CLASSES), lesion_example),
}


def train(
    task: str,
    data: Path,
    out: Path,
    recipe: Recipe,
    *,
    seed: int = 0,
    excluded: Sequence[str] = (),
    models: Path | None = None,
    start_from: Path | None = None,
    report: StepReport = lambda _step, _loss: None,
) -> ModelCard:
    """Resumes from the checkpoint in `out`, if there is one."""
    channels, classes, make_example = _TASKS[task]
    cases = read_cases(data, excluded)
    with refusing_unwritable(out):
        out.mkdir(parents=True, exist_ok=True)
        (out / f"{task}.partial").touch()
    anatomies = AnatomyMix(cases, recipe, chests_only=task == "lesions", seed=seed)
    organ_version = ""
    if task == "lesions" and any(case.labels is None for case in cases):
        organ_model = load_model("organs", models)
        anatomies.label_with(organ_model.network)
        organ_version = organ_model.card.version

    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    network = UNet(channels, classes, recipe.widths)
    checkpoint = out / f"{task}.checkpoint.safetensors"
    if start_from is not None:
        load_weights(start_from / checkpoint.name, network)
        recipe = recipe.model_copy(update={"learning_rate": recipe.fine_tuning_rate})
    contents = {case.name: _contents(case) for case in cases}
    settings = json.dumps([recipe.model_dump(), seed, contents])
    fit(network, Run(recipe, seed, anatomies, make_example, checkpoint, settings), report)

    onnx = to_onnx(network, channels)
    options = [f"--steps {recipe.steps} --seed {seed}", *(f"--exclude {name}" for name in excluded)]
    options += ["--start-from EARLIER"] if start_from else []
    card = ModelCard(
        task=task,
        sha256=hashlib.sha256(onnx).hexdigest(),
        photopeak_version=VERSION,
        command=f"photopeak train {task} DATA --out MODELS {' '.join(options)}",
        seed=seed,
        recipe=recipe.model_dump(),
        cases=contents,
        organ_model=organ_version,
    )
    save_model(onnx, card, out)
    return card


def _contents(case: Case) -> str:
    if case.labels is None:
        return "real CT, model-labelled; used only if it shows a chest"
    return "label map" if case.ct is None else "label map and real CT"
