"""Writes the studies that the speed benchmark needs.

python benchmarks/studies.py whole-body OUT PET_SLICES CT_SLICES [PET_PIXELS [METASTASES]]
python benchmarks/studies.py compressed OUT STUDY jpeg-2000|jpeg-lossless
python benchmarks/studies.py copies OUT STUDY COUNT
python benchmarks/studies.py later OUT STUDY
"""

import sys
from pathlib import Path

import numpy as np
import pydicom

from photopeak.imaging.geometry import Grid
from photopeak.imaging.resampling import resample
from photopeak.simulation.demo import demo_scan
from photopeak.simulation.dicom_export import Visit, ct_images, pet_images
from photopeak.simulation.whole_body import Person, whole_body

CHEST_Z_MM = (-330, 40)
REAL_HEADER_ELEMENTS = 240
"""The mean of the real study's files."""


def write_whole_body(out, pet_slices, ct_slices, pet_pixels=200, metastases=0):
    """The demo's chest in a crude whole body, with a scanner's matrix sizes and header lengths."""
    random = np.random.default_rng(0)
    body, chest = whole_body(Person(height_cm=172), random), demo_scan()
    (*_, bottom), (*_, top) = body.pet.grid.bounds_mm

    def joined(outer, inner, width_mm, pixels, slices, fill):
        spacing = (width_mm / pixels, width_mm / pixels, (top - bottom) / int(slices))
        grid = Grid.axial((-width_mm / 2,) * 2 + (bottom,), (width_mm / 2,) * 2 + (top,), spacing)
        volume = resample(outer, grid, fill)
        box = grid.box((-999, -999, CHEST_Z_MM[0]), (999, 999, CHEST_Z_MM[1]))
        volume.array[box] = resample(inner, grid.crop(box), fill).array
        return volume

    pet = joined(body.pet, chest.pet, 800, int(pet_pixels), pet_slices, 0)
    ct = joined(body.ct, chest.ct, 500, 512, ct_slices, -1000)
    tissue = body.ct.grid.to_patient(np.argwhere(body.ct.array > 0))
    for centre in random.choice(tissue, int(metastases), replace=False):
        near = pet.crop(pet.grid.box(centre - 25, centre + 25))
        near.array[:] += 10 * np.exp(-((near.grid.distances_mm(centre) / 8) ** 2))
    visit = Visit(sex="M", age_years=60, weight_kg=round(body.weight_kg))
    for name, images in (("pet", pet_images(pet, visit)), ("ct", ct_images(ct, visit))):
        (out / name).mkdir(parents=True)
        for image in images:
            _lengthen(image)
            image.save_as(out / name / f"{image.InstanceNumber}.dcm", enforce_file_format=True)


def _lengthen(image):
    """With private elements, of which one in twenty differs between slices, as in real ones."""
    block = image.private_block(0x0043, "Benchmark", create=True)
    for number in range(REAL_HEADER_ELEMENTS - len(image)):
        block.add_new(number, "DS", image.InstanceNumber if number % 20 == 0 else number)


def write_compressed(out, study, kind):
    import gdcm

    syntax = {"jpeg-2000": "JPEG2000Lossless", "jpeg-lossless": "JPEGLosslessProcess14_1"}[kind]
    out.mkdir(parents=True)
    for number, path in enumerate(sorted(Path(study).rglob("*.dcm"))):
        source, change, target = (
            gdcm.ImageReader(),
            gdcm.ImageChangeTransferSyntax(),
            gdcm.ImageWriter(),
        )
        source.SetFileName(str(path))
        assert source.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(source.GetImage())
        assert change.Change()
        target.SetFileName(str(out / f"{number}.dcm"))
        target.SetFile(source.GetFile())
        target.SetImage(change.GetOutput())
        assert target.Write()


def write_copies(out, study, count):
    """Each of its own study and patient. The new values are as long, so bytes can be swapped."""
    for number, path in enumerate(sorted(Path(study).rglob("*.dcm"))):
        header, content = pydicom.dcmread(path, stop_before_pixels=True), path.read_bytes()
        for copy in range(int(count)):
            own = content
            for value in (header.StudyInstanceUID.encode(), header.PatientID.encode()):
                own = own.replace(value, value[:-4] + b"%d" % (1000 + copy))
            (out / str(copy)).mkdir(parents=True, exist_ok=True)
            (out / str(copy) / f"{number}.dcm").write_bytes(own)


def write_later(out, study):
    """The study as `prior`, and as `current` a year later, with other UIDs."""
    for number, path in enumerate(sorted(Path(study).rglob("*.dcm"))):
        image = pydicom.dcmread(path)
        for name in ("prior", "current"):
            (out / name).mkdir(parents=True, exist_ok=True)
            image.save_as(out / name / f"{number}.dcm")
            image.walk(_a_year_later)


def _a_year_later(_dataset, element):
    if element.VR in ("DA", "DT") and element.value and element.keyword != "PatientBirthDate":
        element.value = f"{int(element.value[:4]) + 1}{element.value[4:]}"
    elif element.keyword.endswith(("InstanceUID", "FrameOfReferenceUID")):
        element.value = pydicom.uid.generate_uid(entropy_srcs=[element.value])


if __name__ == "__main__":
    kind, folder, *rest = sys.argv[1:]
    globals()[f"write_{kind.replace('-', '_')}"](Path(folder), *rest)
