"""What commands print. Progress is live on a terminal, and quiet or line by line in a log."""

import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from photopeak.files import BusyFolderWarning, SetAsideWarning

if TYPE_CHECKING:
    from rich.progress import Progress

    from photopeak.imaging import SuvDerivation

_STEPS_PER_LOG_LINE, _LOG_LINES = 100, 10


@contextmanager
def plain_messages() -> Iterator[None]:
    """Output is UTF-8 even in a pipe on Windows, and notices about files are plain lines."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            asked_for = stream.encoding if "PYTHONIOENCODING" in os.environ else "utf-8"
            stream.reconfigure(encoding=asked_for, errors="replace")
    notices, show_others = (BusyFolderWarning, SetAsideWarning), warnings.showwarning

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        if isinstance(message, notices):
            warn(str(message))
        else:
            show_others(message, *details, **more)

    with warnings.catch_warnings():
        for notice in notices:
            warnings.simplefilter("always", notice)
        warnings.showwarning = show
        yield


class Stages:
    """A line that says what is being done, with a bar once its steps are counted."""

    def __init__(self, display: "Progress | None") -> None:
        self._display, self._stage = display, "Starting"
        self(self._stage)

    def __call__(self, stage: str) -> None:
        self._stage = printable(stage)
        if self._display:
            for task in self._display.task_ids:
                self._display.remove_task(task)
            self._display.add_task(self._stage, total=None)

    def count(self, done: int, total: int) -> None:
        if self._display:
            self._display.update(self._display.task_ids[0], completed=done, total=total)
        elif done and _LOG_LINES * done // total > _LOG_LINES * (done - 1) // total:
            warn(f"{self._stage}: {done} of {total}")


@contextmanager
def stage_progress() -> Iterator[Stages]:
    if not sys.stderr.isatty():
        yield Stages(None)
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = (TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:])
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        yield Stages(display)


@contextmanager
def step_progress(title: str, total: int) -> Iterator[Callable[[int, float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console, losses = Console(stderr=True), []
    with Progress(console=console, disable=not console.is_terminal) as progress:
        bar = progress.add_task(title, total=total)

        def report(step: int, loss: float) -> None:
            losses.append(loss)
            progress.update(bar, completed=step)
            if step % _STEPS_PER_LOG_LINE == 0 or step == total:
                console.print(f"step {step} of {total}: loss {sum(losses) / len(losses):.3f}")
                losses.clear()

        yield report


@contextmanager
def count_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console, columns = Console(stderr=True), (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        bar = progress.add_task(title, total=None)

        def report(finished: int, total: int) -> None:
            progress.update(bar, completed=finished, total=total)
            if not console.is_terminal:
                console.print(f"{title}: {finished} of {total}")

        yield report


def print_derivation(derivation: "SuvDerivation") -> None:
    typer.echo(derivation.rule + (f"; factor {derivation.factor:.5g}" if derivation.factor else ""))
    for used in derivation.inputs:
        typer.echo(printable(f"  {used.name}: {used.shown}, from {used.source}"))


def printable(text: str) -> str:
    """Headers and file names are data, and must not reach the terminal as control codes."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def warn(text: str) -> None:
    typer.echo(printable(text), err=True)
