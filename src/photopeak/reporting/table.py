"""The tables of findings. Foci for review have their own, so that a column adds up to a total."""

from pathlib import Path

from photopeak.findings import Finding, Result
from photopeak.quantify import Delineation
from photopeak.tables import write_table

_PLAIN = ("id", "side", "volume_ml", "suv_max", "suv_mean", "suv_peak", "tlg_g", "sul_peak")
_LATER = ("pet_image", "ct_image", "percist_measurable", "site", "label", "origin")
_PLACE = ("location", "lobe", "station")
LESION_COLUMNS = (
    *_PLAIN,
    "delineation",
    *(f"{measure}_{method}" for method in Delineation for measure in ("volume_ml", "tlg_g")),
    *("long_axis_mm", "short_axis_mm", "height_mm", "peak_x_mm", "peak_y_mm", "peak_z_mm"),
    *_LATER,
    *("outline", "automatic_volume_ml", "automatic_tlg_g"),
    *_PLACE,
    "totals_incomplete",
    *("name", "overlap_volume_ml", "overlap_tlg_g"),
)
FOCUS_COLUMNS = (*LESION_COLUMNS, "reason")


def write_lesions_csv(result: Result, path: Path) -> None:
    write_table(path, LESION_COLUMNS, lesion_rows(result))


def write_foci_csv(result: Result, path: Path) -> None:
    write_table(path, FOCUS_COLUMNS, focus_rows(result))


def lesion_rows(result: Result) -> list[list[object]]:
    return [_row(result, lesion) for lesion in result.lesions]


def focus_rows(result: Result) -> list[list[object]]:
    return [[*_row(result, focus), focus.reason] for focus in result.review_foci]


def _row(result: Result, lesion: Finding) -> list[object]:
    burdens, automatic = (lesion.by_method[method] for method in Delineation), lesion.automatic
    shared = lesion.overlap[Delineation.NETWORK] if lesion.overlap else None
    cells = (
        *(getattr(lesion, name) for name in _PLAIN),
        "reader" if lesion.drawn_as else result.settings.delineation_name,
        *(value for burden in burdens for value in (burden.volume_ml, burden.tlg_g)),
        *lesion.size_mm,
        *lesion.peak_lps_mm,
        *(getattr(lesion, name) for name in _LATER),
        result.method_of(lesion),
        *((automatic.volume_ml, automatic.tlg_g) if automatic else (None, None)),
        *(getattr(lesion, name) for name in _PLACE),
        result.is_incomplete,
        lesion.name,
        *((shared.volume_ml, shared.tlg_g) if shared else (None, None)),
    )
    return [round(cell, 3) if isinstance(cell, float) else cell for cell in cells]
