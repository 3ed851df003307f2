"""The study page's fields, in place of the options that the analysis's messages name."""

import re

from photopeak.imaging.options import option_name

LABELS = {
    "pet_series": "PET series",
    "ct_series": "CT series",
    "weight_kg": "Weight",
    "height_cm": "Height",
    "dose_mbq": "Dose",
    "injection_time": "Injection time",
    "tracer": "Tracer",
    "half_life_s": "Half-life",
    "sex": "Sex",
}
_BY_OPTION = {option_name(field): label for field, label in LABELS.items()}
_OPTION = re.compile(rf"(?<![\w-])({'|'.join(_BY_OPTION)})\b")
_REWORDINGS = (
    (r"--(pet|ct)-series \S+ for ", ""),
    (r"not --(pet|ct)-series", "a reader chose another"),
    (r", or leave out --dicom", ""),
    (r"Leave the option out", "Leave it empty"),
)


def for_readers(text: str) -> str:
    """Such as "Supply it with the field Weight", for "Supply it with --weight"."""
    for pattern, replacement in _REWORDINGS:
        text = re.sub(pattern, replacement, text)
    return _OPTION.sub(_field, text)


def _field(option: re.Match[str]) -> str:
    label = _BY_OPTION[option[0]]
    return f"the field {label}" if option.start() else label
