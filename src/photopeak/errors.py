"""The one exception that users are meant to see, and helpers for its messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path


class RefusalError(Exception):
    """Input that Photopeak will not work on. The message gives the cause, then the remedy."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


def require_extra(extra: str, modules: tuple[str, ...], cause: str) -> None:
    if not all(map(find_spec, modules)):
        raise RefusalError(cause, f'In the checkout, run: pip install ".[{extra}]"')


def shown_name(path: Path | str) -> str:
    """A file's name need not be valid text, but what names it in a result must be."""
    return str(path).encode(errors="replace").decode()


@contextmanager
def refusing_unwritable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RefusalError(
            f"Cannot write to {path}: {error.strerror or error}.", "Choose another --out."
        ) from None
