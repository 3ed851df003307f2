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


@app.command()
def links(
    keyfile: Annotated[Path, typer.Argument(help="The key of the pseudonymised run.")],
    archive: Annotated[Path, typer.Argument(help="Its study, or its folder of studies.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write. It names patients.")],
    overrides: Annotated[
        Path | None, typer.Option(help="The batch's table, if it names NIfTI studies' patients.")
    ] = None,
) -> None:
    """List each study's pseudonyms beside its true ID, UID, date and folder."""
    from photopeak.batch import link_pseudonyms

    count = link_pseudonyms(keyfile, archive, out, overrides)
    typer.echo(printable(f"{count} studies are listed in {out}. Keep it as secret as the key."))
