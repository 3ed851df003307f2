"""Every patient of a cohort, by the code that scores one."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from math import inf
from typing import Any

from photopeak.errors import RefusalError
from photopeak.parathyroid.cohort.records import Cohort
from photopeak.parathyroid.rule import Rule
from photopeak.parathyroid.scans import Scans
from photopeak.parathyroid.scoring import Score, near_range, score_glands, withheld_score
from photopeak.parathyroid.variables import INDEX, OF_PATIENT, VARIABLES, Value
from photopeak.tables import by_distinct


def score_cohort(cohort: Cohort, rule: Rule) -> list[Score]:
    """Patients whom the rule cannot tell apart share one Score, which is worked out once."""
    used = [name for name in OF_PATIENT if any(name in t.cut_offs for t in rule.trees.values())]

    def score(scans: Scans, withheld: str, notes: tuple[str, ...], *values: Value) -> Score:
        if withheld:
            return withheld_score(scans, withheld)
        try:
            return score_glands(rule, scans, dict(zip(used, values, strict=True)), notes)
        except RefusalError as refusal:
            return withheld_score(scans, refusal.cause)

    banded = (_banded(cohort.values[name], name, rule) for name in used)
    return by_distinct(score, cohort.scans, cohort.withheld, cohort.notes, *banded)


def _banded(values: Sequence[Any], name: str, rule: Rule) -> Sequence[Any]:
    """Each number rises to the top of its band, where every question has the same answer."""
    if VARIABLES[name].kind != "number":
        return values
    cuts = {cut for tree in rule.trees.values() for cut in tree.cut_offs.get(name, ())}
    if name == INDEX:  # never blank, and seldom repeated
        tops = sorted({inf}.union(cuts, *map(near_range, cuts)))
        return list(map(tops.__getitem__, map(partial(bisect_left, tops), values)))
    tops = sorted({inf, *cuts})
    return by_distinct(lambda v: None if v is None else tops[bisect_left(tops, v)], values)
