"""A folder of real tumours' outlines: one NIfTI file a patient, in which 2 is tumour."""

from pathlib import Path
from typing import Literal

import numpy as np

from photopeak.imaging.masks import components
from photopeak.imaging.nifti import is_nifti_name, read_nifti
from photopeak.simulation.shapes import Shape, shape_of

FOLDER = "tumour-shapes"
Part = Literal["training", "development", "test"]
_PARTS: tuple[Part, ...] = ("test", "development", "training", "training", "training")
_TUMOUR = 2
_SMALLEST_ML = 4.0
"""On PET voxels, anything smaller has no shape to speak of."""
_LONGEST_REACH = 3.2
"""In radii. Beyond it lie chains of nodes and sheets of pleural disease."""


def shape_files(root: Path, part: Part) -> list[Path]:
    """Patients are dealt to the parts in the order of their names, so that none is in two."""
    files = sorted(filter(is_nifti_name, (root / FOLDER).glob("*")))
    return [path for place, path in enumerate(files) if _PARTS[place % len(_PARTS)] == part]


def read_shapes(root: Path, part: Part) -> list[Shape]:
    shapes = []
    for volume in map(read_nifti, shape_files(root, part)):
        labels, sizes = components(volume.array == _TUMOUR)
        for number in np.flatnonzero(sizes * volume.grid.voxel_ml >= _SMALLEST_ML):
            shapes.append(shape_of(volume.with_array(labels == number)))
    return [shape for shape in shapes if shape.reach <= _LONGEST_REACH]
