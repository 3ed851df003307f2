"""What a drawn structure is, by its name: a lesion, an organ, or neither.

Planning systems name helpers after the tumour. By AAPM TG-263, Heart-GTV is the heart without
the tumour, and a leading z or _ marks a structure that only steers the optimiser.
"""

import re
from collections.abc import Mapping
from typing import Literal

from photopeak.anatomy import Organ

EITHER_LUNG, TUMOUR = len(Organ), len(Organ) + 1
Likeness = Literal["lesion", "doubtful", "nameless", "other"]

# fmt: off
_LESION_WORD = re.compile(
    r"(?!peri|non|anti)[a-z]*(tumou?r|lesion|nodule|cancer|carcinoma)(s|e|en)?"
    r"|mass(es)?|neoplasms?|neoplasia|metastas[ie]s?|metastatic|mets|gtv(?!ring|exp|opt|shell)[a-z]*|t?mtv"
)
_MADE_FROM_ANOTHER = {
    "ptv", "ctv", "itv", "igtv", "prv", "ring", "rings", "rind", "shell", "margin", "margins",
    "exp", "expanded", "expansion", "opt", "opti", "avoid", "avoidance", "dummy", "help", "helper",
    "box", "bbox", "overlap",
}
_BESIDE_A_LESION = {
    "minus", "sub", "subtract", "less", "without", "wo", "ex", "excl", "excluding", "out",
    "outside", "non", "no", "not", "free", "normal", "healthy", "peri", "around", "background",
    "bkg", "bg", "bed", "cavity", "edema", "oedema", "marker", "fiducial", "clip", "clips",
    "muscle", "fat", "lean", "center", "centre",
}
_QUALIFIERS = {
    "l", "lt", "left", "r", "rt", "right", "rul", "rml", "rll", "lul", "lll", "pet", "ct", "fdg",
    "mr", "mri", "suv", "primary", "node", "nodal", "ln", "final", "manual", "auto", "total",
}
_NOT_THE_ORGAN = {"vessels", "vessel", "airways", "mm", "cm", "tissue"}
_NODE_WORDS = {"node", "nodes", "nodal", "ln", "met", "focus", "foci", "uptake", "hotspot"}
_NORMAL_WORDS = {
    "body", "external", "skin", "outline", "patient", "couch", "table", "bolus", "iso", "isocenter",
    "isocentre", "dose", "cord", "spinal", "canal", "brain", "brainstem", "eye", "lens", "optic",
    "chiasm", "parotid", "mandible", "larynx", "thyroid", "trachea", "bronchus", "carina",
    "esophagus", "oesophagus", "plexus", "stomach", "spleen", "kidney", "kidneys", "pancreas",
    "bowel", "duodenum", "colon", "rectum", "bladder", "blood", "mediastinum", "reference", "ref",
}
_ORGAN_WORDS: dict[int, set[str]] = {
    Organ.HEART: {"heart", "myocardium"},
    Organ.AORTA: {"aorta"},
    Organ.LIVER: {"liver"},
    Organ.VERTEBRAE: {"vertebra", "vertebrae", "vb"},
}
# fmt: on
_NAMELESS = re.compile(r"(segment(ation)?|label|roi|voi|mask|foreground|tissue)?[\W\d_]*", re.I)
_HELPER = re.compile(r"^(_|z+[\W_A-Z]|Z+[\W_G])|\+[\s_]*\d|(?i:\bw/o\b|plus[\s_]*\d)")
_HARMLESS = re.compile(r"(?i)\bno\b\W*(?=\d)|(muscle|fat)[\W_]*(?=met|lesion|tumou?r)")
"""As in "Lesion no. 2" and "Muscle metastasis"."""
_MINUS = re.compile(r"[-–−][\s_]*$")
_WORD = re.compile(r"[iI]GTV|GTV[a-z]*|[A-Z]?[a-z]+|[A-Z]+?(?=GTV|[A-Z][a-z]{2})|[A-Z]+")
"""It parts RtLung, LUNGGTV and GTVRing, and keeps GTVp whole."""


def likeness(name: str) -> Likeness:
    """How far a name says that its structure is a lesion.

    Doubtful ones, such as Lung_GTV, name a tumour in an organ or that organ without its tumour.
    """
    if _NAMELESS.fullmatch(name):
        return "nameless"
    name = re.sub(r"(?i)non[\W_]*small", "", name)
    words = _words(name)
    if _HELPER.search(name) or (_MADE_FROM_ANOTHER | _BESIDE_A_LESION) & set(words):
        return "other"
    first = next((m for m in _WORD.finditer(name) if _LESION_WORD.fullmatch(m[0].lower())), None)
    if first is None:  # as in "Primary lung", but not "Primary bronchus"
        is_primary = "primary" in words and set(words) <= {*_QUALIFIERS, "lung"}
        return "lesion" if is_primary else "other"
    before = name[: first.start()]
    if not (leading := set(_words(before)) - _QUALIFIERS):
        return "lesion"
    is_target, is_subtracted = first[0].lower().startswith("gtv"), _MINUS.search(before)
    if is_subtracted and (is_target or leading & {"lungs", "body", "external"}):
        return "other"
    return "doubtful" if _organ_in(leading) and (is_target or is_subtracted) else "lesion"


def is_lesion_named(name: str) -> bool | None:
    """Whether a name says that its structure is a lesion, or that it is not. None if neither."""
    name = _HARMLESS.sub(" ", name)
    kind, words = likeness(name), set(_words(name))
    if kind != "other":
        return True if kind == "lesion" else None
    if _HELPER.search(name) or words & (_MADE_FROM_ANOTHER | _BESIDE_A_LESION):
        return False
    if words & _NODE_WORDS or any(word.endswith("oma") for word in words):
        return True
    return False if _organ_in(words) or words & _NORMAL_WORDS else None


def organ_named(name: str) -> int:
    """The organ, as in lung_upper_lobe_left, RT LUNG and Lungs-GTV; TUMOUR for a lesion; or 0."""
    if likeness(name) == "lesion":
        return TUMOUR
    words = set(_words(name))
    return Organ.NONE if words & (_NOT_THE_ORGAN | _MADE_FROM_ANOTHER) else _organ_in(words)


def organs_named(names: Mapping[int, str]) -> dict[int, int]:
    """By number, as `organ_named`. A lesion that is named after a drawn organ is part of it."""
    organs = {number: organ_named(name) for number, name in names.items()}
    drawn = set(organs.values()) & _ORGAN_WORDS.keys()
    for number, name in names.items():
        if organs[number] == TUMOUR and (host := _organ_in(set(_words(name)))) in drawn:
            organs[number] = host
    return organs


def _organ_in(words: set[str]) -> int:
    if words & {"lung", "lungs"}:
        if words & {"r", "rt", "right"}:
            return Organ.RIGHT_LUNG
        return Organ.LEFT_LUNG if words & {"l", "lt", "left"} else EITHER_LUNG
    return next((organ for organ, own in _ORGAN_WORDS.items() if words & own), Organ.NONE)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
