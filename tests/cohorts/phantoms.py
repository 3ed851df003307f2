"""Small labelled studies, in each of the layouts that cohorts come in."""

import json

import numpy as np
from highdicom.seg import Segmentation, SegmentDescription
from pydicom import FileMetaDataset, uid
from pydicom.sr.codedict import codes

from photopeak.imaging.geometry import Grid, Volume
from photopeak.imaging.nifti import write_nifti
from photopeak.simulation.dicom_export import ct_images, pet_images
from tests.support import item, save

GRID = Grid.axial((-100, -60, -50), (100, 60, 50), 5)
VOXEL_ML = 0.125
FIRST, SECOND, THIRD = np.s_[4:8, 4:8, 4:8], np.s_[12:14, 10:12, 20:22], np.s_[4:7, 16:19, 30:33]


def mask_of(*boxes, grid=GRID):
    array = np.zeros(grid.shape, np.uint8)
    for box in boxes:
        array[box] = 1
    return Volume(array, grid)


def images_with(*boxes):
    """SUV 10 in the boxes, and 1 around them."""
    hu = np.zeros(GRID.shape, np.int16)
    hu[:, :2] = -1000
    return Volume(1 + 9 * mask_of(*boxes).array.astype(np.float32), GRID), Volume(hu, GRID)


def write_folder(folder, **volumes):
    folder.mkdir(parents=True, exist_ok=True)
    for name, volume in volumes.items():
        write_nifti(volume, folder / f"{name}.nii.gz")


def write_autopet(folder, *boxes, **masks):
    pet, ct = images_with(*boxes)
    write_folder(folder, SUV=pet, CT=ct, **{"SEG": mask_of(*boxes)} | masks)


def write_nnunet(root, cases, labels):
    """Each case is its channels, then its mask."""
    for name, (*channels, mask) in cases.items():
        write_folder(root / "imagesTr", **{f"{name}_{n:04}": v for n, v in enumerate(channels)})
        write_folder(root / "labelsTr", **{name: mask})
    (root / "dataset.json").write_text(json.dumps({"labels": labels}))


def write_scans(folder, visit, *boxes):
    """Returns the PET's images, for outlines to refer to."""
    pet, ct = images_with(*boxes)
    images = list(pet_images(pet, visit))
    save(folder, images, ct_images(ct, visit))
    return images


def write_seg(path, images, segments, author="Reader^A", kind="BINARY"):
    descriptions = [
        SegmentDescription(n, name, codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for n, name in enumerate(segments, 1)
    ]
    pixels = np.stack([mask.array for mask in segments.values()], axis=-1)
    identifiers = (uid.generate_uid(), 9, uid.generate_uid(), 1, "Test", "Test", "1", "1")
    Segmentation(
        images, pixels, kind, descriptions, *identifiers, content_creator_name=author
    ).save_as(path)


def square(box, index, grid=GRID):
    """The contour around a box, on one slice."""
    _, rows, columns = box
    ends = [(side.start - 0.5, side.stop - 0.5) for side in (rows, columns)]
    corners = [(index, ends[0][a], ends[1][b]) for a, b in ((0, 0), (0, 1), (1, 1), (1, 0))]
    points = grid.to_patient(corners).round(3).ravel().tolist()
    return item(ContourGeometricType="CLOSED_PLANAR", ContourData=points)


def rtstruct(image, rois, grid=GRID, **changes):
    """Each ROI is a list of boxes."""
    space = changes.pop("space", image.FrameOfReferenceUID)
    contours = [
        [square(box, k, grid) for box in boxes for k in range(box[0].start, box[0].stop)]
        for boxes in rois.values()
    ]
    dataset = item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        SeriesInstanceUID=uid.generate_uid(),
        StudyInstanceUID=image.StudyInstanceUID,
        PatientID=image.PatientID,
        Modality="RTSTRUCT",
        StructureSetROISequence=[
            item(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID=space)
            for n, name in enumerate(rois, 1)
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=own) for n, own in enumerate(contours, 1)
        ],
    )
    dataset.update(changes)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def write_rtstruct(path, image, rois, grid=GRID, **changes):
    rtstruct(image, rois, grid, **changes).save_as(path, enforce_file_format=True)


def moved(grid, by_mm):
    affine = grid.affine.copy()
    affine[:3, 3] += by_mm
    return Grid(grid.shape, affine)
