"""A named figure with its interval, for a report and for metrics.json."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from photopeak.evaluation import estimates
from photopeak.stats.intervals import Estimate


@dataclass(frozen=True)
class Figure:
    key: str
    """Its name in metrics.json."""
    name: str
    estimate: Estimate | None
    spec: str = ".2f"
    count: str = ""
    unit: str = ""
    patients: int | None = None
    """How many it rests on, where that differs from one figure of a report to the next."""

    @property
    def shown(self) -> str:
        unit = f" {self.unit}" if self.unit and self.estimate else ""
        return f"{self.count}{estimates.shown(self.estimate, self.spec)}{unit}"

    def __str__(self) -> str:
        patients = "" if self.patients is None else f", {self.patients} patients"
        return f"{self.name}: {self.shown}{patients}"


def share(key: str, name: str, hits: Sequence[tuple[str, bool]]) -> Figure:
    """Each hit or miss comes with its patient."""
    patients, values = [patient for patient, _ in hits], [hit for _, hit in hits]
    count = f"{sum(values)} of {len(values)}: " if hits else ""
    return Figure(key, name, estimates.proportion(values, patients), ".1%", count)


def summary(
    key: str,
    name: str,
    values: Sequence[tuple[str, float]],
    spec: str = ".2f",
    method: Callable[[list[float], list[str]], Estimate | None] = estimates.mean,
) -> Figure:
    return Figure(key, name, method([v for _, v in values], [p for p, _ in values]), spec)
