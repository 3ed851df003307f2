"""`photopeak key`, and the option that takes a key."""

from pathlib import Path
from typing import Annotated

import typer

from photopeak.cli.terminal import printable

Pseudonymise = Annotated[
    Path | None,
    typer.Option(
        metavar="KEYFILE",
        help="Write no name, ID, path or true date. `photopeak key new` makes the key.",
    ),
]

app = typer.Typer(no_args_is_help=True, help="Keys, for outputs that can be shared.")


@app.command()
def new(
    keyfile: Annotated[Path, typer.Argument(help="Outside any folder that you share.")],
) -> None:
    """Make a key for --pseudonymise."""
    from photopeak.pseudonyms import make_key

    make_key(keyfile)
    typer.echo(printable(f"Key: {keyfile}"))
    typer.echo("Keep it secret, and keep a copy: only this key gives the same pseudonyms again.")
