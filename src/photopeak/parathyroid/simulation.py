"""Invented patients whose glands follow the published rule, for checking the learner."""

import math
import random
from collections.abc import Iterator
from datetime import date, timedelta

from photopeak.parathyroid.rule import published_rule
from photopeak.parathyroid.scans import GLANDS, Scans, written
from photopeak.parathyroid.tree import leaf_for
from photopeak.parathyroid.variables import INDEX, gland_values

HEADER = (
    *("patient", "date", "age", "sex", "race", "ethnicity"),
    *("calcium (mg/dL)", "PTH (pg/mL)", "4D-CT", "sestamibi", "pathology"),
)
# Of the paper's 232 validation glands, by (4D-CT, sestamibi).
_RESULTS = {(False, False): 165, (True, False): 14, (False, True): 3, (True, True): 50}


def simulated_rows(patients: int, seed: int) -> Iterator[tuple[object, ...]]:
    """Age and laboratory values follow the paper's Table 1. Glands are drawn one by one."""
    rng, root = random.Random(seed), published_rule().trees["both"].root
    for number in range(patients):
        calcium = round(rng.gauss(10.7, 0.52), 1)
        pth = round(rng.lognormvariate(math.log(91.3), 0.43), 1)
        results = rng.choices(list(_RESULTS), list(_RESULTS.values()), k=len(GLANDS))
        ct, mibi = (
            frozenset(gland for gland, seen in zip(GLANDS, scan, strict=True) if seen)
            for scan in zip(*results, strict=True)
        )
        index = {INDEX: round(calcium * pth, 2)}
        abnormal = frozenset(
            gland
            for gland in GLANDS
            if rng.random()
            < leaf_for(root, {**index, **gland_values(Scans(ct, mibi), gland)}).probability
        )
        yield (
            f"invented-{number + 1}",
            date(2020, 1, 1) + timedelta(days=1200 * number // patients),
            min(max(round(rng.gauss(61, 14)), 19), 91),
            "F" if rng.random() < 0.8 else "M",
            rng.choices(["white", "black", "asian", "other"], [275, 33, 8, 37])[0],
            "hispanic" if rng.random() < 0.12 else "not hispanic",
            *(calcium, pth, written(ct), written(mibi), written(abnormal)),
        )
