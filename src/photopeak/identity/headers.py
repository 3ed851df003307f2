"""Whether the PET's and the CT's headers name the same person."""

import re
import unicodedata

from photopeak.identity.records import Check
from photopeak.imaging.dicom.header import Header

_LABELS = {
    "PatientID": "ID",
    "PatientName": "name",
    "PatientBirthDate": "birth date",
    "PatientSex": "sex",
}


def check_headers(pet: Header | None, ct: Header | None) -> Check:
    pairs = {key: (_parts(pet, key), _parts(ct, key)) for key in _LABELS} if pet and ct else {}
    stated = {key: pair for key, pair in pairs.items() if all(pair)}
    if not stated:
        return Check(verdict="undetermined", reason="There are no two headers to compare.")
    if differing := [_LABELS[key] for key, pair in stated.items() if not _agree(*pair)]:
        return Check(
            verdict="mismatch",
            reason=f"The PET's and the CT's headers differ in the patient's "
            f"{' and '.join(differing)}.",
        )
    return Check(verdict="consistent")


def _agree(some: set[str], others: set[str]) -> bool:
    """A middle name or a title may be on one side only, or be an initial there."""

    def covers(many: set[str], few: set[str]) -> bool:
        return few <= many | {word[0] for word in many if word.isalpha()}

    return covers(some, others) or covers(others, some)


def _parts(header: Header, key: str) -> set[str]:
    """Without case, accents or punctuation, which consoles treat differently."""
    letters = unicodedata.normalize("NFKD", header.text(key).casefold())
    text = "".join(c for c in letters if not unicodedata.combining(c) and c not in "'\u2019")
    words = re.findall(r"[^\W_]+", text)
    if key == "PatientName":
        # Müller is also typed Mueller.
        return {re.sub("(?<=[aou])e", "", word.replace("ø", "o")) for word in words}
    return {"".join(words)} & {"m", "f"} if key == "PatientSex" else {"".join(words)} - {""}
