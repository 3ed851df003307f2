"""Which findings of two studies are the same disease, from their outlines in one space."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from photopeak.findings import Finding
from photopeak.follow_up.timepoint import are_alike
from photopeak.imaging import Array

Corrections = Mapping[int, Collection[int]]
"""A reader's pairings: for a later finding's id, its earlier ones. With none, it is new."""

_BREATH = np.array([1.0, 1.0, 0.55])
"""The breath moves a lesion between PET and CT, so a distance along z counts for less."""
_REACH_MM, _REACH_ACROSS_SITES_MM, _SLACK_MM = 14.0, 9.0, 5.0
_MM_PER_LOG_VOLUME = 2.0
"""Of two findings that are as near, the one of the same size is the likelier."""
_NEVER = 1e6


@dataclass(frozen=True, eq=False)
class Footprint:
    """A finding's outline, in the later study's coordinates."""

    finding: Finding
    points_mm: Array

    @cached_property
    def points(self) -> Array:
        return np.asarray(self.points_mm * _BREATH)

    @cached_property
    def centre(self) -> Array:
        return np.asarray(self.points.mean(axis=0))

    @cached_property
    def radius(self) -> float:
        return float(np.linalg.norm(self.points - self.centre, axis=1).max())

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points)

    def share_within(self, other: "Footprint") -> float:
        return float(np.mean(other.tree.query(self.points[:200])[0] <= _SLACK_MM))


def paired_ids(
    prior: list[Footprint], current: list[Footprint], corrections: Corrections
) -> list[tuple[set[int], set[int]]]:
    """The earlier and the later ids of each group. A finding with no partner is in none.

    Findings are first matched one to one. What is left over joins a finding of the other study
    that holds most of it, which makes a split or a merge.
    """
    links = [(old, new) for new, olds in corrections.items() for old in olds]
    current = [one for one in current if one.finding.id not in corrections]
    near = _neighbours(prior, current)
    claimed, costs = {old for old, _ in links}, np.full((len(prior), len(current)), _NEVER)
    for i, j in near:
        if prior[i].finding.id not in claimed:
            costs[i, j] = _cost(prior[i], current[j])
    for i, j in zip(*linear_sum_assignment(costs), strict=True):
        if costs[i, j] < _NEVER:
            links.append((prior[i].finding.id, current[j].finding.id))
    neighbours = [(prior[i], current[j]) for i, j in near]
    merged = _holders(neighbours, {old for old, _ in links})
    split = _holders([(new, old) for old, new in neighbours], {new for _, new in links})
    return _groups([*links, *merged.items(), *((old, new) for new, old in split.items())])


def _neighbours(prior: list[Footprint], current: list[Footprint]) -> list[tuple[int, int]]:
    if not (prior and current):
        return []
    centres = [np.array([one.centre for one in some]) for some in (prior, current)]
    apart = np.linalg.norm(centres[0][:, None] - centres[1], axis=-1)
    radii = np.add.outer([one.radius for one in prior], [one.radius for one in current])
    return [(i, j) for i, j in np.argwhere(apart <= radii + _REACH_MM).tolist()]


def _cost(old: Footprint, new: Footprint) -> float:
    """Lower for a likelier pair. The smaller's centre must lie within reach of the larger's.

    Beside a large mass the reach is shorter, or a new satellite would pass for what is left of it.
    """
    small, large = sorted((old, new), key=lambda one: one.finding.volume_ml)
    apart = float(np.linalg.norm(old.centre - new.centre))
    is_alike = are_alike(old.finding.suv_peak, new.finding.suv_peak)
    is_likely = is_alike or old.finding.site == new.finding.site
    reach = _REACH_MM if is_likely else _REACH_ACROSS_SITES_MM
    if apart > reach and large.tree.query(small.centre)[0] > reach / 2:
        return _NEVER
    growth = np.log((large.finding.volume_ml + 1) / (small.finding.volume_ml + 1))
    return apart + _MM_PER_LOG_VOLUME * float(growth)


def _holders(neighbours: list[tuple[Footprint, Footprint]], linked: set[int]) -> dict[int, int]:
    """For each first finding that has no partner, the second one that holds most of it."""
    shares = sorted(
        (part.share_within(whole), part.finding.id, whole.finding.id)
        for part, whole in neighbours
        if part.finding.id not in linked
    )
    return {part: whole for share, part, whole in shares if share >= 0.5}


def _groups(links: list[tuple[int, int]]) -> list[tuple[set[int], set[int]]]:
    groups: list[tuple[set[int], set[int]]] = []
    for old, new in links:
        olds, news = {old}, {new}
        for group in [one for one in groups if old in one[0] or new in one[1]]:
            groups.remove(group)
            olds, news = olds | group[0], news | group[1]
        groups.append((olds, news))
    return groups
