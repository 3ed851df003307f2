"""The columns that a cohort's table may have, and what people call them."""

from photopeak.parathyroid.cautions import CONTEXT_SYNONYMS
from photopeak.parathyroid.labs import CALCIUM, PTH
from photopeak.parathyroid.scans import GLANDS, spellings

# A table often has several of each of these. The first that it has is used.
IDENTIFIERS = ("patient", "id", "mrn")
DATES = ("scan_date", "date", "surgery_date")

DURING_SURGERY = ("pth_pre_incision", "pth_pre_excision", "pth_10_min")
UNITS = (*CALCIUM.factors, *PTH.factors, "mg", "g", "years")

_OF_GLANDS = {
    "ct": ("ct", "4d-ct", "ct4d", "4d-ct result", "ct result", "4d-ct positive", "ct positive"),
    "mibi": ("mibi", "sestamibi", "mibi result", "sestamibi result", "mibi positive",
             "sestamibi positive", "spect/ct", "mibi spect/ct", "sestamibi spect/ct"),
    "pathology": ("pathology", "path", "histology", "histopathology", "abnormal",
                  "abnormal glands", "pathology result", "hyperfunctioning"),
    "removed": ("removed", "resected", "excised", "glands removed"),
    "gland_weight": ("gland weight", "parathyroid weight"),
    "weight": ("weight",),
}  # fmt: skip


def _in_any_order(names: tuple[str, ...], qualifiers: tuple[str, ...]) -> list[str]:
    pairs = [(name, word) for name in names for word in qualifiers]
    return [*(name + word for name, word in pairs), *(word + name for name, word in pairs)]


def of_gland(name: str, gland: str) -> str:
    """The column that holds `name` for one gland, in a table with one row a patient."""
    return f"{name}_{gland}"


_BEFORE = ("", "serum", "preop", "preoperative")
_PTH = ("pth", "ioPTH")
COLUMNS = {
    "patient": ("patient id", "patient no", "patient number", "subject", "subject id"),
    "id": ("study id", "case", "case id", "case no"),
    "mrn": (),
    "calcium": _in_any_order(("calcium", "ca", "total calcium", "calcium total"), _BEFORE),
    "pth": _in_any_order(("pth", "ipth", "intact pth", "parathyroid hormone"), _BEFORE),
    "calcium_unit": ("calcium units", "ca unit", "ca units"),
    "pth_unit": ("pth units",),
    **_OF_GLANDS,
    "gland": ("quadrant", "gland location", "gland position"),
    "age": (),
    "sex": ("gender",),
    "race": (),
    "ethnicity": (),
    "context": ("contexts",),
    **CONTEXT_SYNONYMS,
    "miami": ("miami criterion", "miami met", "miami criterion met", "met miami"),
    "pth_pre_incision": _in_any_order(_PTH, ("pre-incision", "before incision")),
    "pth_pre_excision": _in_any_order(_PTH, ("pre-excision", "before excision")),
    "pth_10_min": _in_any_order(_PTH, ("10 min", "10 minutes", "post-excision", "after excision")),
    "scan_date": ("imaging date", "date of scan", "date of imaging"),
    "date": (),
    "surgery_date": ("date of surgery", "operation date"),
    **{
        of_gland(name, gland): _in_any_order(words[:3], tuple(spellings(gland)))
        for name, words in _OF_GLANDS.items()
        for gland in GLANDS
    },
}
