"""`photopeak train`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from photopeak.cli.evaluate import Exclude, Labels, ReferenceReader
from photopeak.cli.options import ModelsFolder, models_in, require_train_extra
from photopeak.cli.terminal import step_progress, warn

app = typer.Typer(no_args_is_help=True, help="Train a model on your own data.")


@app.command("anatomy")
@app.command("organs")
@app.command("lesions")
def train(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(help="A labelled cohort, or anatomies to simulate from.")],
    out: Annotated[Path, typer.Option(help="The folder for the model and its checkpoint.")],
    recipe: Annotated[
        str | None,
        typer.Option(help="cpu, gpu, paper or bundled. By default, the one for this machine."),
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="In place of the recipe's.")] = None,
    change: Annotated[
        list[str] | None, typer.Option("--set", help="A change to the recipe, as batch_size=8.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    exclude: Exclude = None,
    label: Labels = None,
    reference: ReferenceReader = None,
    trust_empty_masks: Annotated[
        bool, typer.Option("--trust-empty-masks", help="Take every empty mask as a negative study.")
    ] = False,
    lungs_only: Annotated[
        bool, typer.Option("--lungs-only", help="Teach lesions outside the lungs as background.")
    ] = False,
    cache: Annotated[
        Path | None, typer.Option(help="For the prepared scans. By default, cache/ in --out.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option(help="The word bundled, or a folder of models, to train on from.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=0, max=256, help="Processes that prepare scans.")
    ] = None,
    models: ModelsFolder = None,
) -> None:
    """Train the Anatomy CNN, the Organ CNN or the Detection CNN. Run it again to resume."""
    require_train_extra()
    from photopeak.cohorts import MaskChoice
    from photopeak.training import HAS_GPU, TrainingRequest, chosen_stages, train_in_stages

    task, name = str(context.info_name), recipe or ("gpu" if HAS_GPU else "cpu")
    changes, excluded = [*(change or ()), *([f"steps={steps}"] if steps else [])], exclude or []
    options = ["--recipe", name, "--seed", str(seed)]
    options += [word for setting in changes for word in ("--set", setting)]
    options += [word for case in excluded for word in ("--exclude", case)]
    options += [word for one in label or () for word in ("--label", one)]
    options += ["--reference", reference] if reference else []
    options += ["--trust-empty-masks"] if trust_empty_masks else []
    options += ["--lungs-only"] if lungs_only else []
    options += ["--start-from", "EARLIER"] if start_from else []
    stages = chosen_stages(task, name, changes)
    request = TrainingRequest(
        task,
        data,
        out,
        stages[-1].recipe,
        seed=seed,
        excluded=tuple(excluded),
        models=models_in(models),
        start_from=start_from,
        workers=workers,
        masks=MaskChoice(tuple(label or ()), reference),
        trusts_empty_masks=trust_empty_masks,
        cache=cache,
        is_lungs_only=lungs_only,
        options=shlex.join(options),
    )
    with step_progress(f"Training {task}", sum(one.recipe.steps for one in stages)) as report:
        card = train_in_stages(request, stages, report, warn)
    typer.echo(card.results[0])
    typer.echo(f"Wrote {out / task}.onnx, version {card.version}. Use it with --models {out}")
