"""A tree as SVG."""

from collections.abc import Collection

from photopeak.parathyroid.tree import Leaf, Node, walk
from photopeak.reporting.templating import render

_COLUMN, _ROW = 190, 92


def tree_svg(root: Node, reached: Collection[Leaf | None] = ()) -> str:
    """The paths to the leaves in `reached` are marked."""
    nodes = list(walk(root))
    leaves = [node for node, _ in nodes if isinstance(node, Leaf)]

    def below(top: Node) -> list[Leaf]:
        return [node for node, _ in walk(top) if isinstance(node, Leaf)]

    def x_of(node: Node) -> float:
        if isinstance(node, Leaf):
            return _COLUMN * (leaves.index(node) + 0.5)
        return (x_of(node.no) + x_of(node.yes)) / 2

    boxes = [
        {
            "x": x_of(node),
            "y": 32 + _ROW * len(path),
            "leaf": node if isinstance(node, Leaf) else None,
            "question": "" if isinstance(node, Leaf) else node.answer(True) + "?",
            "parent_x": x_of(path[-1][0]) if path else None,
            "answer": "yes" if path and path[-1][1] else "no",
            "is_marked": any(leaf in reached for leaf in below(node)),
        }
        for node, path in nodes
    ]
    height = 64 + _ROW * max(len(path) for _, path in nodes)
    return render("tree.svg", boxes=boxes, width=_COLUMN * len(leaves), height=height, row=_ROW)
