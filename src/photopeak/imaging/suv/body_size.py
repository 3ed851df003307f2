"""The masses that SUV may be normalised to. Weight is in kg, and height in cm."""

from collections.abc import Callable

_Formula = Callable[[float, float], float]


def _bmi(weight: float, height: float) -> float:
    return weight / (height / 100) ** 2


def _james_women(weight: float, height: float) -> float:
    return 1.07 * weight - 148 * (weight / height) ** 2


_MEN_AND_WOMEN: dict[str, tuple[_Formula, _Formula]] = {
    "LBM": (lambda w, h: 1.10 * w - 120 * (w / h) ** 2, _james_women),
    "LBMJAMES128": (lambda w, h: 1.10 * w - 128 * (w / h) ** 2, _james_women),
    "LBMJANMA": (
        lambda w, h: 9270 * w / (6680 + 216 * _bmi(w, h)),
        lambda w, h: 9270 * w / (8780 + 244 * _bmi(w, h)),
    ),
    "IBW": (lambda _, h: 48.0 + 1.06 * (h - 152), lambda _, h: 45.5 + 0.91 * (h - 152)),
}
MASS_TYPES = tuple(_MEN_AND_WOMEN)


def normalising_mass_kg(suv_type: str, weight_kg: float, height_cm: float, sex: str) -> float:
    man, woman = (formula(weight_kg, height_cm) for formula in _MEN_AND_WOMEN[suv_type])
    return {"M": man, "F": woman, "O": (man + woman) / 2}[sex]


def body_surface_m2(weight_kg: float, height_cm: float) -> float:
    """Du Bois's formula."""
    return float(0.007184 * height_cm**0.725 * weight_kg**0.425)
