"""The columns that a cohort's table may have, and what people call them."""

from photopeak.parathyroid.cautions import CONTEXT_SYNONYMS
from photopeak.parathyroid.labs import CALCIUM, PTH
from photopeak.parathyroid.scans import GLANDS, spellings

# fmt: off
ALTERNATIVES = {
    "patient": ("patient_id", "patient_no", "patient_number", "pt_id", "patient", "subject_id",
                "subject", "id", "study_id", "study_no", "study_number", "record_id", "case_id",
                "case_no", "case", "mrn", "hospital_number"),
    "date": ("scan_date", "imaging_date", "date_of_scan", "date_of_imaging", "date", "surgery_date",
             "date_of_surgery", "operation_date"),
}
"""A table often has several of each of these. The first that it has is used."""

PLACES = ("location", "site", "position", "level", "pole")
"""These may name a row's gland, alone or with its side, or mean something else."""

DURING_SURGERY = ("pth_pre_incision", "pth_pre_excision", "pth_10_min")
UNITS = (*CALCIUM.factors, *PTH.factors, "mg", "g", "years")
FILLER = (
    "result", "results", "finding", "findings", "positive", "pos", "location", "localisation",
    "localization", "site", "gland", "glands", "level", "levels", "value", "serum", "plasma",
    "intact", "baseline", "pre", "op", "preop", "preoperative", "operative",
    "tc", "99m", "tc99m", "99mtc",
)

_OF_GLANDS = {
    "ct": ("ct", "4d-ct", "ct4d"),
    "mibi": ("mibi", "sestamibi", "spect"),
    "pathology": ("pathology", "path", "histology", "abnormal"),
    "removed": ("removed", "resected", "excised"),
    "gland_weight": ("gland weight", "parathyroid weight"),
    "weight": ("weight",),
}
"""Each of these can also head one gland's column, as in 'CT right upper'."""
# fmt: on


def _in_any_order(names: tuple[str, ...], qualifiers: tuple[str, ...]) -> list[str]:
    pairs = [(name, word) for name in names for word in qualifiers]
    return [*(name + word for name, word in pairs), *(word + name for name, word in pairs)]


def of_gland(name: str, gland: str) -> str:
    """The column that holds `name` for one gland, in a table with one row a patient."""
    return f"{name}_{gland}"


_BEFORE = ("", "serum", "preop", "preoperative")
_SCAN = ("", "result", "scan", "imaging", "parathyroid")
_PTH = ("pth", "ioPTH")
COLUMNS = {
    "calcium": _in_any_order(("calcium", "ca", "ca2+", "total calcium", "calcium total"), _BEFORE),
    "pth": _in_any_order(("pth", "ipth", "intact pth", "parathyroid hormone"), _BEFORE),
    **_OF_GLANDS,
    "ct": _in_any_order(_OF_GLANDS["ct"], _SCAN),
    "mibi": ["spect/ct", *_in_any_order(_OF_GLANDS["mibi"], (*_SCAN, "spect", "spect/ct"))],
    "pathology": [
        *_in_any_order(_OF_GLANDS["pathology"], ("", "final", "surgical", "pathology")),
        *("histopathology", "hyperfunctioning", "reference standard", "truth"),
    ],
    "gland": ("quadrant", "gland location", "gland position", "gland site", "parathyroid gland"),
    "calcium_unit": ("calcium units", "ca unit", "ca units"),
    "pth_unit": ("pth units",),
    "age": ("age at surgery", "age at scan", "age yrs"),
    "sex": ("gender",),
    "context": ("contexts",),
    **CONTEXT_SYNONYMS,
    "miami": _in_any_order(("miami", "miami criterion", "miami criteria"), ("", "met")),
    "pth_pre_incision": _in_any_order(_PTH, ("pre-incision", "before incision")),
    "pth_pre_excision": _in_any_order(_PTH, ("pre-excision", "before excision")),
    "pth_10_min": _in_any_order(
        _PTH, ("10 min", "10 minutes", "10 min post-excision", "post-excision", "after excision")
    ),
    **dict.fromkeys(("race", "ethnicity", "side", *PLACES), ()),
    **{name: () for names in ALTERNATIVES.values() for name in names},
    **{
        of_gland(name, gland): _in_any_order(words, tuple(spellings(gland)))
        for name, words in _OF_GLANDS.items()
        for gland in GLANDS
    },
}
