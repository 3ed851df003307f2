"""A researcher's key: its file, and the pseudonyms and shifts of date that it gives."""

import hashlib
import hmac
import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from unicodedata import normalize
from uuid import UUID

from photopeak.errors import RefusalError, refusing_unwritable
from photopeak.files import check_same_key, key_ids_in, stored_value

_LENGTHS = range(8, 65_537)
_NOT_OF_THE_KEY = re.compile(rb"\A(\xef\xbb\xbf|\xff\xfe|\xfe\xff)|[\0\s]")
"""What saving a file again adds: a byte-order mark, line ends, and the zeros of UTF-16."""
_DAYS_BACK = range(366, 3653)
_FIRST_REAL_YEAR = 1950
"""Earlier dates are placeholders, which everyone knows: a shifted one would tell the shift."""
_NEW_KEY = "`photopeak key new FILE` makes a key."


@dataclass(frozen=True)
class Key:
    """Users' pseudonyms depend on every step here, so none of them may ever change."""

    secret: bytes = field(repr=False)

    @property
    def id(self) -> str:
        """Tells this key from others, and tells nothing of it."""
        return self.code("key", "", 8)

    def code(self, kind: str, text: str, length: int) -> str:
        """Hexadecimal digits that stand for the text, and cannot be had without the key."""
        message = normalize("NFC", f"{kind}:{text}").encode(errors="surrogatepass")
        return hmac.digest(self.secret, message, "sha256").hex()[:length]

    def pseudonym(self, patient: str) -> str:
        return f"PP-{self.code('patient', patient, 12).upper()}"

    def uid(self, uid: str) -> str:
        """A UID in its place, under the root that DICOM keeps for UUIDs."""
        return uid and f"2.25.{UUID(self.code('uid', uid, 32), version=4).int}"

    def days_back(self, patient: str) -> int:
        return _DAYS_BACK[int(self.code("shift", patient, 16), 16) % len(_DAYS_BACK)]

    def shifted(self, patient: str, day: str) -> str:
        """A DICOM or ISO date, shifted, as ISO. Empty for anything else."""
        with suppress(ValueError):
            if (true := date.fromisoformat(day.replace(".", ""))).year >= _FIRST_REAL_YEAR:
                return (true - timedelta(self.days_back(patient))).isoformat()
        return ""


def make_key(path: str | Path) -> None:
    """Writes a new, random key to a file that only its owner may read. It replaces no file."""
    path = Path(path)
    if os.path.lexists(path):
        cause = f"{path} exists. If it is a key, its pseudonyms would be lost with it."
        raise RefusalError(cause, "Use it, or choose another name.", "occupied")
    with (
        refusing_unwritable(path, "name"),
        open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        file.write(f"{secrets.token_hex(32)}\n".encode())


def read_key(path: str | Path, out: str | Path | None = None) -> Key:
    """The key in a file, once the folder `out` is known to be fit for sharing its outputs."""
    try:
        with open(path, "rb") as file:
            content = file.read(_LENGTHS.stop)
    except OSError as error:
        # A key that was made for a mistyped path would give every patient a second pseudonym.
        cause = f"Cannot read the key {path}: {error.strerror}."
        raise RefusalError(
            cause, f"Check {{field}}. {_NEW_KEY}", "missing", "pseudonymise"
        ) from None
    typed = _NOT_OF_THE_KEY.sub(b"", content)
    if len(typed) < _LENGTHS.start or len(content) not in _LENGTHS:
        raise RefusalError(
            f"{path} is no key: a key has from {_LENGTHS.start} characters to 64 kB.",
            f"If it was one, restore it from a copy. {_NEW_KEY}",
            "invalid",
            "pseudonymise",
        )
    # Slow on purpose, since a key may be a phrase that someone could guess.
    key = Key(hashlib.scrypt(typed, salt=b"photopeak", n=2**14, r=8, p=1))
    if out is not None:
        _check_shareable(Path(out), Path(path), key)
    return key


def _check_shareable(out: Path, key_file: Path, key: Key) -> None:
    places = (key_file.resolve(), key_file.parent.resolve() / key_file.name)
    if any(place.is_relative_to(out.resolve()) for place in places):
        raise RefusalError(
            f"The key {key_file} is inside {out}, and would be shared with the outputs.",
            "Move the key elsewhere, or choose another {field}.",
            "conflict",
            "out",
        )
    for folder in (out, *out.glob("*/"), *out.glob("*/*/")):
        ids = key_ids_in(folder)
        # Release 0.1.0 kept no ledger.
        if not ids and stored_value(result := folder / "result.json", "study"):
            ids = {str(stored_value(result, "study", "key_id") or "")}
        check_same_key(folder, ids, key.id)
