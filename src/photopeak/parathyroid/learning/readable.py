"""A pruned CART as a tree that people can read: short cut-offs, counts and named categories."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from photopeak.parathyroid.cohort.cases import Cases
from photopeak.parathyroid.learning.cart import Cart
from photopeak.parathyroid.learning.design import Column
from photopeak.parathyroid.tree import Leaf, Node, Split
from photopeak.parathyroid.variables import SCAN_RESULTS

_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii")
_UNCOUNTED = Leaf("", 0, 0, 1)


def readable(cart: Cart, most_leaves: int, columns: Sequence[Column], cases: Cases) -> Node:
    leaves = cart.leaves(most_leaves)

    def convert(node: int, cases: Cases) -> Node:
        if node in leaves:
            return _UNCOUNTED
        name, level = columns[cart.nodes.feature[node]]
        values, above = cases.variables[name], None
        if values.dtype.kind == "f":
            above = _shortest_cut_off(values, float(cart.nodes.threshold[node]))
        split = Split(name, _UNCOUNTED, _UNCOUNTED, above, level)
        yes, (low, high) = split.holds(values), cart.children[node]
        no_side, yes_side = convert(low, cases.where(~yes)), convert(high, cases.where(yes))
        return replace(split, no=no_side, yes=yes_side)

    return _named(counted(convert(0, cases), cases))


def for_one_scan(root: Node, scan: str, cases: Cases) -> Node:
    """As the paper does: the same tree, asking each of its questions of this scan, recounted."""

    def reworded(node: Node) -> Node:
        if isinstance(node, Leaf):
            return node
        variable = scan if node.variable in SCAN_RESULTS else node.variable
        return replace(node, variable=variable, no=reworded(node.no), yes=reworded(node.yes))

    return _named(counted(reworded(root), cases))


def _shortest_cut_off(values: np.ndarray, threshold: float) -> float:
    """With the fewest digits that still part the training values in the same way."""
    is_above = values.astype(np.float32).astype(float) > threshold
    below, above = values[~is_above].max(), values[is_above].min()
    rounded = (float(f"{threshold:.{digits}g}") for digits in range(1, 10))
    return next((cut for cut in rounded if below <= cut < above), float(below))


def counted(node: Node, cases: Cases) -> Node:
    """A question that no case answers both ways is dropped."""
    if isinstance(node, Leaf):
        abnormal = int(cases.abnormal.sum())
        return Leaf("", round(abnormal / len(cases), 4), abnormal, len(cases))
    yes = node.holds(cases.variables[node.variable])
    if yes.all() or not yes.any():
        return counted(node.yes if yes.any() else node.no, cases)
    return replace(
        node, no=counted(node.no, cases.where(~yes)), yes=counted(node.yes, cases.where(yes))
    )


def _named(root: Node) -> Node:
    """Categories rise with probability, as the paper's do."""

    def leaves(node: Node) -> list[Leaf]:
        return [node] if isinstance(node, Leaf) else leaves(node.no) + leaves(node.yes)

    order = [id(leaf) for leaf in sorted(leaves(root), key=lambda leaf: leaf.probability)]

    def name(node: Node) -> Node:
        if isinstance(node, Leaf):
            return replace(node, category=_NUMERALS[order.index(id(node))])
        return replace(node, no=name(node.no), yes=name(node.yes))

    return name(root)
