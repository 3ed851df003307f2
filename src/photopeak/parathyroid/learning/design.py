"""Cases as the matrix that scikit-learn takes, and folds that keep patients whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from photopeak.parathyroid.cohort.cases import Cases, Mask, common_levels

MIN_LEAF = 10
FOLDS = 3
_FOREST_TREES, _MOST_ROWS_A_TREE = 100, 3000


class Column(NamedTuple):
    variable: str
    level: str | None = None
    """A category has a yes/no column for each of its common levels."""


@dataclass(frozen=True)
class Design:
    columns: Sequence[Column]
    matrix: NDArray[np.float32]
    abnormal: Mask
    patient: NDArray[np.intp]

    @classmethod
    def of(cls, cases: Cases, columns: Sequence[Column] | None = None) -> "Design":
        columns = columns or _columns(cases)
        values = [
            cases.variables[name] if level is None else cases.variables[name] == level
            for name, level in columns
        ]
        return cls(columns, np.array(values, np.float32).T, cases.abnormal, cases.patient)

    def where(self, kept: Mask) -> "Design":
        return Design(self.columns, self.matrix[kept], self.abnormal[kept], self.patient[kept])

    def with_only(self, variables: Iterable[str]) -> "Design":
        kept = [place for place, column in enumerate(self.columns) if column.variable in variables]
        columns = [self.columns[place] for place in kept]
        return Design(columns, self.matrix[:, kept], self.abnormal, self.patient)

    def folds(self, seed: int) -> list[tuple["Design", "Design"]]:
        """(Training, held out). Patients are dealt in order of their abnormal glands."""
        _, patient = np.unique(self.patient, return_inverse=True)
        burden = np.bincount(patient, self.abnormal)
        order = np.lexsort((np.random.default_rng(seed).random(len(burden)), burden))
        fold = (np.argsort(order) % FOLDS)[patient]
        return [(self.where(fold != held), self.where(fold == held)) for held in range(FOLDS)]


def fit_forest(design: Design, seed: int) -> RandomForestClassifier:
    return RandomForestClassifier(
        _FOREST_TREES,
        min_samples_leaf=MIN_LEAF // 2,
        max_samples=min(len(design.abnormal), _MOST_ROWS_A_TREE),
        random_state=seed,
    ).fit(design.matrix, design.abnormal)


def importances(forest: RandomForestClassifier, design: Design) -> dict[str, float]:
    """Each variable's share of the fall in impurity, the largest first."""
    shares: dict[str, float] = {}
    for column, share in zip(design.columns, forest.feature_importances_, strict=True):
        shares[column.variable] = shares.get(column.variable, 0) + float(share)
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def _columns(cases: Cases) -> list[Column]:
    columns = []
    for name, values in cases.variables.items():
        if values.dtype.kind == "U":
            columns += [Column(name, level) for level in common_levels(values)]
        else:
            columns.append(Column(name))
    return columns
