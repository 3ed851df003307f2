"""`photopeak train anatomy|organs|lesions`: a recipe's runs, one after another."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from photopeak.models import ModelCard
from photopeak.training.anatomy.train import train_anatomy
from photopeak.training.volumes.loop import StepReport
from photopeak.training.volumes.recipes import Stage
from photopeak.training.volumes.train import TrainingRequest, train


def train_in_stages(
    request: TrainingRequest,
    stages: Sequence[Stage],
    report: StepReport,
    note: Callable[[str], None],
) -> ModelCard:
    """The last run's card. Each earlier run keeps its model and checkpoint in a folder of `out`."""

    def report_after(done: int, step: int, loss: float) -> None:
        report(done + step, loss)

    run, start_from = train_anatomy if request.task == "anatomy" else train, request.start_from
    for number, stage in enumerate(stages, 1):
        earlier, is_last = tuple(stages[: number - 1]), number == len(stages)
        if len(stages) > 1:
            note(f"Stage {number} of {len(stages)}")
        own = replace(
            request,
            recipe=stage.recipe,
            seed=request.seed + stage.seed,
            out=request.out if is_last else request.out / f"{request.task}-stage-{number}",
            cache=request.cache or request.out / "cache",
            start_from=start_from,
            earlier=earlier,
        )
        card = run(own, partial(report_after, sum(one.recipe.steps for one in earlier)), note)
        start_from = str(own.out)
    return card
