"""Options of the commands that read a labelled cohort."""

from typing import Annotated

import typer

Exclude = Annotated[
    list[str] | None, typer.Option(help="A case to keep out, or a pattern with * in it.")
]
Labels = Annotated[
    list[str] | None,
    typer.Option(help="The name or number of a structure that is lesion. By default, names tell."),
]
ReferenceReader = Annotated[
    str | None, typer.Option(help="Where several have drawn, the reader who gives the truth.")
]
