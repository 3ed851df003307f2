"""A folder's record of the files that Photopeak wrote there."""

import hashlib
import json
import os
from collections.abc import Mapping
from functools import reduce
from operator import getitem
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from photopeak.errors import check_format

LEDGER = ".photopeak.json"
_FORMAT_VERSION = 1


class Written(NamedTuple):
    job: str
    subject: str
    sha256: list[str]
    """Two while the file is being replaced, so that either is known after a kill."""
    key_id: str = ""
    """Of the key that pseudonymised it, if one did."""


def digest_of(path: Path) -> str:
    """A file's SHA-256, or "" where there is no file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stored_value(path: Path, *keys: str) -> object:
    """The value under these nested keys of a JSON file, or None if it has none or is not JSON."""
    try:
        return reduce(getitem, keys, json.loads(path.read_bytes()))
    except (OSError, ValueError, LookupError, TypeError):
        return None


def encoded(ledger: Mapping[str, Written]) -> bytes:
    files = {
        name: {part: value for part, value in written._asdict().items() if value}
        for name, written in sorted(ledger.items())
    }
    return f"{json.dumps({'format_version': _FORMAT_VERSION, 'files': files})}\n".encode()


def read_ledger(folder: Path) -> dict[str, Written] | None:
    """The entries by file name, or None if the record is not as Photopeak left it."""
    path = folder / LEDGER
    if not os.path.lexists(path):
        return {}
    try:
        content = path.read_bytes()
        stored = json.loads(content)
        check_format(path, stored["format_version"], _FORMAT_VERSION)
        ledger = {
            name: Written(
                entry["job"], entry["subject"], list(entry["sha256"]), entry.get("key_id", "")
            )
            for name, entry in stored["files"].items()
            if is_inside(name)
        }
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return None
    return ledger if encoded(ledger) == content else None


def is_output(path: Path) -> bool:
    """Whether Photopeak wrote a file of this name here."""
    return path.name in (read_ledger(path.parent) or {})


def key_ids_in(folder: Path) -> set[str]:
    """The keys that pseudonymised the outputs that a folder still holds, with "" for none."""
    ledger = read_ledger(folder) or {}
    return {written.key_id for name, written in ledger.items() if os.path.lexists(folder / name)}


def is_inside(name: str) -> bool:
    """Whether a stored name stays within its folder, on every system."""
    path = PureWindowsPath(name)
    return bool(path.parts) and not (
        path.root or (path.drive and os.name == "nt") or ".." in path.parts
    )
