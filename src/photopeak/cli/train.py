"""`photopeak train`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from photopeak.cli.options import Models
from photopeak.cli.terminal import step_progress
from photopeak.errors import RefusalError

app = typer.Typer(no_args_is_help=True, help="Train a model on your own data.")


@app.command("organs")
@app.command("lesions")
def train(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(help="A folder with one folder for each case.")],
    out: Annotated[Path, typer.Option(help="The folder for the model and its checkpoint.")],
    steps: Annotated[int | None, typer.Option(min=1, help="In place of the recipe's.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    exclude: Annotated[list[str] | None, typer.Option(help="A case to keep out.")] = None,
    start_from: Annotated[
        Path | None, typer.Option(help="An earlier run's --out folder, to train on from.")
    ] = None,
    models: Models = None,
) -> None:
    """Train the Organ CNN or the Detection CNN. Run it again to resume."""
    task = str(context.info_name)
    if not all(map(find_spec, ("torch", "onnxscript", "safetensors"))):
        raise RefusalError(
            "Training needs the `train` extra.", 'In the checkout, run: pip install ".[train]"'
        )
    from photopeak.training.recipes import RECIPES
    from photopeak.training.train import train as run

    recipe = RECIPES[task].model_copy(update={"steps": steps} if steps else {})
    with step_progress(f"Training {task}", recipe.steps) as report:
        card = run(
            task,
            data,
            out,
            recipe,
            seed=seed,
            excluded=exclude or (),
            models=models,
            start_from=start_from,
            report=report,
        )
    typer.echo(f"Wrote {out / task}.onnx, version {card.version}. Use it with --models {out}")
