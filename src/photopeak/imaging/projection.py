"""Maximum-intensity projections around the body's long axis."""

from collections.abc import Iterator, Sequence

import numpy as np

from photopeak.imaging.geometry import Array, Volume


def rightwards(degrees: float) -> Array:
    """The LPS direction that points right in the picture. At 0 the patient faces the viewer."""
    return np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), 0.0])


def projections(volume: Volume, angles_degrees: Sequence[float]) -> Iterator[Array]:
    """Of an axial volume with square pixels: head at the top, the volume's centre in the middle."""
    _, rows, columns = volume.grid.shape
    width = max(rows, columns)
    across = np.arange(width) - (width - 1) / 2
    # Whole head-to-foot columns are gathered at once. The padding stands for outside.
    pillars = np.pad(volume.array[::-1].transpose(1, 2, 0), ((1, 1), (1, 1), (0, 0)))
    pillars = np.ascontiguousarray(pillars)
    for degrees in angles_degrees:
        cos, sin, _ = rightwards(degrees)
        x = across[:, None] * cos - across * sin + (columns + 1) / 2
        y = across[:, None] * sin + across * cos + (rows + 1) / 2
        row = np.clip(np.floor(y + 0.501).astype(int), 0, rows + 1)
        column = np.clip(np.floor(x + 0.501).astype(int), 0, columns + 1)
        # Line by line, so that what is gathered stays in the processor's cache.
        yield np.stack([pillars[line].max(axis=0) for line in zip(row, column, strict=True)], 1)
