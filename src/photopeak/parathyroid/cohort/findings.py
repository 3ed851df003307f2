"""What a table says of each gland: on the scans, and after surgery."""

from collections.abc import Sequence
from enum import IntEnum, auto

from photopeak.errors import RefusalError
from photopeak.parathyroid.scans import GLANDS, NOT_DONE, SIDES, Sites, parse_sites
from photopeak.tables import key_of, parse_yes_no


class Mark(IntEnum):
    """A blank is None."""

    YES = auto()
    NO = auto()
    NOT_DONE = auto()
    """Of pathology: the gland was left in place."""
    NOT_NAMED = auto()
    """The gland is absent from a list of the abnormal ones."""
    NO_ROW = auto()


Marks = tuple[Mark | None, ...]
"""One for each of GLANDS."""
Truth = tuple[bool | None, ...]
"""For each of GLANDS: abnormal, normal or not known."""

_NOT_DONE = NOT_DONE | {"notremoved", "notresected", "leftinplace", "insitu", "unresected"}
_NOT_KNOWN = {"pending", "awaited", "notoperated", "nosurgery"}
_ABNORMAL = {"abnormal", "adenoma", "hyperplasia", "hyperplastic", "hypercellular", "carcinoma"}


def parse_mark(text: str) -> Mark | None:
    word = key_of(text)
    if word in _NOT_KNOWN:
        return None
    if word in _NOT_DONE:
        return Mark.NOT_DONE
    if word in _ABNORMAL or word == "normal":
        return Mark.NO if word == "normal" else Mark.YES
    return Mark.YES if parse_yes_no(text) else Mark.NO


def parse_named_glands(text: str) -> Marks:
    """A list of the abnormal glands, or of the removed ones."""
    if key_of(text) in _NOT_DONE | _NOT_KNOWN:
        return (None,) * len(GLANDS)
    named = frozenset() if key_of(text) == "none" else parse_sites(text)
    if not named.isdisjoint(SIDES):
        raise RefusalError(f"{text!r:.60} names a side.", "Name the gland, with its level.")
    return tuple(Mark.YES if gland in named else Mark.NOT_NAMED for gland in GLANDS)


def scan_of(marks: Marks) -> Sites | Mark | None:
    """The glands seen, or NOT_DONE, or None if all are blank."""
    given = set(marks) - {Mark.NO_ROW}
    if given <= {Mark.NOT_DONE, None}:
        return Mark.NOT_DONE if Mark.NOT_DONE in given else None
    if not given <= {Mark.YES, Mark.NO}:
        raise RefusalError(
            "some glands have a result and others have none.",
            "Write yes or no for each: a blank is never negative.",
        )
    return frozenset(gland for gland, mark in zip(GLANDS, marks, strict=True) if mark is Mark.YES)


def reference_standard(
    pathology: Marks | None, removed: Marks | None, miami: bool | None, records_surgery: bool
) -> Truth:
    """A gland left in place is normal only if the patient met the Miami criterion.

    A table without `records_surgery` says neither what was removed nor what PTH did. Its list
    of the abnormal glands is then taken as final.
    """
    if pathology is None or set(pathology) <= {None, Mark.NOT_DONE, Mark.NO_ROW}:
        return (None,) * len(GLANDS)

    def truth(finding: Mark | None, removal: Mark | None) -> bool | None:
        if finding is Mark.YES:
            return True
        if finding is Mark.NO_ROW:
            return None
        if removal is Mark.YES:
            return False if finding in (Mark.NO, Mark.NOT_NAMED) else None
        if miami is not None:
            return False if miami else None
        is_said_normal = finding is Mark.NO or (finding is Mark.NOT_NAMED and not records_surgery)
        return False if is_said_normal and removal is None else None

    removals: Sequence[Mark | None] = removed or (None,) * len(GLANDS)
    return tuple(map(truth, pathology, removals))
