"""Writes the studies that the speed benchmark needs.

python benchmarks/studies.py whole-body OUT PET_SLICES CT_SLICES
python benchmarks/studies.py copies OUT STUDY COUNT
"""

import sys
from pathlib import Path

import numpy as np
import pydicom

from photopeak.imaging.geometry import Grid
from photopeak.imaging.resampling import resample
from photopeak.simulation.demo import demo_scan
from photopeak.simulation.dicom_export import Visit, write_dicom
from photopeak.simulation.whole_body import Person, whole_body

CHEST_Z_MM = (-330, 40)


def write_whole_body(out, pet_slices, ct_slices):
    """The demo's chest in a crude whole body, at a scanner's matrix sizes."""
    body, chest = whole_body(Person(height_cm=172), np.random.default_rng(0)), demo_scan()
    (*_, bottom), (*_, top) = body.pet.grid.bounds_mm

    def joined(outer, inner, width_mm, pixels, slices, fill):
        spacing = (width_mm / pixels, width_mm / pixels, (top - bottom) / int(slices))
        grid = Grid.axial((-width_mm / 2,) * 2 + (bottom,), (width_mm / 2,) * 2 + (top,), spacing)
        volume = resample(outer, grid, fill)
        box = grid.box((-999, -999, CHEST_Z_MM[0]), (999, 999, CHEST_Z_MM[1]))
        volume.array[box] = resample(inner, grid.crop(box), fill).array
        return volume

    pet = joined(body.pet, chest.pet, 800, 200, pet_slices, 0)
    ct = joined(body.ct, chest.ct, 500, 512, ct_slices, -1000)
    write_dicom(pet, ct, out, Visit(sex="M", age_years=60, weight_kg=round(body.weight_kg)))


def write_copies(out, study, count):
    """Each with its own study UID, of the same length, so that the bytes can be swapped."""
    for number, path in enumerate(sorted(Path(study).rglob("*.dcm"))):
        uid = pydicom.dcmread(path, stop_before_pixels=True).StudyInstanceUID.encode()
        content = path.read_bytes()
        for copy in range(int(count)):
            (out / str(copy)).mkdir(parents=True, exist_ok=True)
            own = content.replace(uid, uid[:-4] + b"%d" % (1000 + copy))
            (out / str(copy) / f"{number}.dcm").write_bytes(own)


if __name__ == "__main__":
    kind, folder, *rest = sys.argv[1:]
    {"whole-body": write_whole_body, "copies": write_copies}[kind](Path(folder), *rest)
