"""`lesions.csv`. Its cells are numbers and our own words, never text from a header."""

import csv
from pathlib import Path

from photopeak.lung.records import Lesion
from photopeak.lung.settings import Delineation
from photopeak.results import Result

_PLAIN = ("id", "side", "volume_ml", "suv_max", "suv_mean", "suv_peak", "tlg_g", "sul_peak")
_COLUMNS = (
    *_PLAIN,
    "delineation",
    *(f"{measure}_{method}" for method in Delineation for measure in ("volume_ml", "tlg_g")),
    *("long_axis_mm", "short_axis_mm", "height_mm", "peak_x_mm", "peak_y_mm", "peak_z_mm"),
    *("pet_image", "ct_image"),
)


def write_lesions_csv(result: Result, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = (_row(lesion, result.settings.delineation) for lesion in result.lesions)
        csv.writer(file).writerows([_COLUMNS, *rows])


def _row(lesion: Lesion, delineation: Delineation) -> list[object]:
    burdens = (lesion.by_method[method] for method in Delineation)
    cells = (
        *(getattr(lesion, name) for name in _PLAIN),
        delineation,
        *(value for burden in burdens for value in (burden.volume_ml, burden.tlg_g)),
        *lesion.size_mm,
        *lesion.peak_lps_mm,
        *(lesion.pet_image, lesion.ct_image),
    )
    return [round(cell, 3) if isinstance(cell, float) else cell for cell in cells]
