"""What the evaluations on MIPs share: their figures, their pictures and their files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from photopeak.cohorts.mips.cases import MipCohort
from photopeak.errors import refusing_unwritable
from photopeak.imaging.destination import staged
from photopeak.imaging.geometry import Array
from photopeak.imaging.mips import CEILING
from photopeak.reporting.document import Picture, Section, Table, document_html
from photopeak.reporting.pictures import data_uri, windowed
from photopeak.stats.bootstrap import bootstrap
from photopeak.stats.intervals import Estimate, wilson
from photopeak.tables import write_table

GALLERY_SIZE = 12


@dataclass(frozen=True)
class Figure:
    name: str
    patients: int
    estimate: Estimate | None
    unit: str = "%"

    @property
    def shown(self) -> str:
        if self.estimate is None:
            return "–"
        return f"{self.estimate:.1%}" if self.unit == "%" else f"{self.estimate:.1f} {self.unit}"

    def __str__(self) -> str:
        return f"{self.name}: {self.shown}, {self.patients} patients"

    @classmethod
    def share(cls, name: str, hits: Sequence[bool]) -> Self:
        return cls(name, len(hits), wilson(sum(hits), len(hits)))

    @classmethod
    def mean(cls, name: str, by_patient: ArrayLike, unit: str) -> Self:
        values = np.asarray(by_patient)
        estimate = bootstrap(lambda rows: values[rows].mean(), np.arange(len(values)))
        return cls(name, len(values), estimate, unit)


def table_of(figures: Sequence[Figure]) -> Table:
    return Table("", ("", "Patients", "Share"), [(f.name, f.patients, f.shown) for f in figures])


def mip_picture(pixels: Array, caption: str, marked: Array | None = None) -> Picture:
    """`marked` runs from 0 to 1, and shows in red."""
    grey = 1 - windowed(pixels, 0, CEILING)[..., None] ** 0.8
    red = 0.65 * (np.zeros_like(pixels) if marked is None else marked)[..., None]
    picture = grey * (1 - red) + red * np.array([1, 0.1, 0.1])
    return Picture(caption, data_uri(picture))


def cohort_section(cohort: MipCohort, model_version: str, trained_on: int, *more: str) -> Section:
    lines = [
        f"Model {model_version}, on {len(cohort.cases)} scans of {len(cohort.first_scans)} "
        "patients. Figures count each patient's first scan, and brackets hold 95% intervals.",
        *more,
    ]
    if trained_on:
        lines.append(
            f"The model was trained on {trained_on} of these scans. Each of those was judged only "
            "by the member of the ensemble that never saw it, calibrated without it, so the "
            "figures are cross-validated."
        )
    left_out = Table("Studies left out", ("Study", "Why"), cohort.left_out)
    return Section("The cohort", lines, [left_out] if cohort.left_out else [])


def write_evaluation(
    out: Path,
    title: str,
    sections: Sequence[Section],
    header: Sequence[str],
    predictions: Iterable[Sequence[object]],
) -> None:
    with staged(out) as stage, refusing_unwritable(out):
        write_table(stage / "predictions.csv", header, predictions)
        (stage / "evaluation.html").write_text(document_html(title, sections), "utf-8")
