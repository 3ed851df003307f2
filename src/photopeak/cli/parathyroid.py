"""`photopeak parathyroid`."""

import typer

app = typer.Typer(no_args_is_help=True, help="Score a patient, validate a cohort, or learn a tree.")
