"""`photopeak evaluate`."""

import typer

app = typer.Typer(no_args_is_help=True, help="Score a model against labelled data.")
