"""Glands with a known truth, as arrays: what validation and learning work on."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photopeak.parathyroid.cohort.records import Cohort
from photopeak.parathyroid.scans import GLANDS, SCAN_SETS, Scans
from photopeak.parathyroid.tree import Leaf, Node
from photopeak.parathyroid.variables import OF_PATIENT, VARIABLES, available, gland_values
from photopeak.tables import by_distinct

Mask = NDArray[np.bool_]
_MOST_LEVELS = 12


@dataclass(frozen=True)
class Cases:
    patient: NDArray[np.intp]
    abnormal: Mask
    variables: Mapping[str, NDArray[Any]]
    """Booleans, floats with NaN for unknown, or strings with '' for unknown."""

    def __len__(self) -> int:
        return len(self.patient)

    @property
    def patients(self) -> int:
        return len(np.unique(self.patient))

    def where(self, kept: Mask) -> "Cases":
        variables = {name: values[kept] for name, values in self.variables.items()}
        return Cases(self.patient[kept], self.abnormal[kept], variables)

    def with_only(self, names: Iterable[str]) -> "Cases":
        return Cases(self.patient, self.abnormal, {name: self.variables[name] for name in names})

    def knows(self, names: Iterable[str]) -> Mask:
        known = np.ones(len(self), bool)
        for values in map(self.variables.__getitem__, names):
            known &= values != "" if values.dtype.kind == "U" else ~np.isnan(values)
        return known

    def by_leaf(self, node: Node, reached: Mask | None = None) -> list[tuple[Leaf, Mask]]:
        reached = np.ones(len(self), bool) if reached is None else reached
        if isinstance(node, Leaf):
            return [(node, reached)]
        yes = node.holds(self.variables[node.variable])
        return self.by_leaf(node.no, reached & ~yes) + self.by_leaf(node.yes, reached & yes)

    def probabilities(self, root: Node) -> NDArray[np.float64]:
        leaves, reached = zip(*self.by_leaf(root), strict=True)
        return np.select(reached, [float(leaf.probability) for leaf in leaves])


def common_levels(values: NDArray[np.str_]) -> list[str]:
    return [level for level, _ in Counter(values.tolist()).most_common(_MOST_LEVELS)]


def scan_sets_by_use(cohort: Cohort) -> list[str]:
    """Those that its patients had, the commonest first; then the rest."""
    counts = Counter(by_distinct(lambda scans: scans.done, cohort.scans))
    return sorted(SCAN_SETS, key=lambda scan_set: -counts[scan_set])


def cases_of(cohort: Cohort, scan_set: str) -> Cases:
    """Of the patients who had these scans, and to whom a rule applies. Other scans are ignored."""
    numbers: dict[Scans, int] = {}

    def number_of(scans: Scans, withheld: str) -> int:
        used = scans.only(scan_set)
        if withheld or used is None or used.lacks_a_level:
            return -1
        return numbers.setdefault(used, len(numbers))

    kind = np.array(by_distinct(number_of, cohort.scans, cohort.withheld))
    truth = np.array(cohort.truth or [(None,) * len(GLANDS)] * len(cohort), float)
    patient, gland = np.nonzero(~np.isnan(truth) & (kind >= 0)[:, None])
    variables = {}
    for name in available(scan_set):
        if name in OF_PATIENT:
            variables[name] = _array(name, cohort.values[name])[patient]
        else:
            each = [gland_values(scans, site)[name] for scans in numbers for site in GLANDS]
            variables[name] = _array(name, each)[kind[patient] * len(GLANDS) + gland]
    if cohort.weights_mg:
        # A gland left in place has no weight, which counts as none.
        weights = np.nan_to_num(np.array(cohort.weights_mg, float))
        total, weighed = weights.sum(axis=1), np.maximum((weights > 0).sum(axis=1), 1)
        variables["weight_mg"] = weights[patient, gland]
        variables["mean_weight_mg"] = (total / weighed)[patient]
        variables["total_weight_mg"] = total[patient]
    return Cases(patient, truth[patient, gland] == 1, variables)


def _array(name: str, values: Sequence[object]) -> NDArray[Any]:
    kind = VARIABLES[name].kind
    if kind == "category":
        return np.array([value or "" for value in values], str)
    return np.array(values, bool if kind == "yes/no" else float)
