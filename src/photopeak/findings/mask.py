"""A user's mask, of any format and on any grid, as lesions on the PET's own voxels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photopeak.errors import Code, RefusalError, shown_name
from photopeak.findings.names import is_lesion_named
from photopeak.findings.result import GivenMask
from photopeak.findings.statements import Caution, Statement
from photopeak.imaging import (
    Grid,
    PetStudy,
    Roi,
    RoiVoxels,
    Volume,
    check_roi_count,
    components,
    find_annotations,
    grown,
    is_annotation,
    is_label_map,
    read_label_map,
    rois_of,
)
from photopeak.quantify import Region

_SAME_LESION_MM = 10.0
_LARGEST_LESION_LITRES = 20
_EVERY = "all"
_NO_LESION_ROLES = {
    *("EXTERNAL", "ORGAN", "PTV", "CTV", "AVOIDANCE", "CONTROL", "DOSE_REGION", "BOLUS", "MARKER"),
    *("SUPPORT", "FIXATION", "ISOCENTER", "REGISTRATION", "TREATED_VOLUME", "IRRAD_VOLUME"),
}


@dataclass(frozen=True, eq=False)
class MaskPart:
    label: int
    name: str | None
    region: Region
    """On the upright PET."""


@dataclass(frozen=True, eq=False)
class Mask:
    parts: list[MaskPart]
    """One for each structure, and for each group of its pieces that lie near each other."""
    record: GivenMask
    cautions: list[Statement]
    repairs: list[str]


def is_mask(path: Path) -> bool:
    """Whether this file is NIfTI, NRRD, MetaImage, a SEG or an RTSTRUCT."""
    return is_label_map(path) or is_annotation(path)


def read_mask(path: Path, study: PetStudy, labels: Sequence[str] = ()) -> Mask:
    """The structures with these numbers or names, or by default those that may be lesions."""
    repairs: list[str] = []
    if is_label_map(path):
        rois, grid = read_label_map(path, repairs)
    else:
        rois, grid = _dicom_rois(path, study), None
    return _placed(rois, labels, grid, study, shown_name(path.name), list(map(shown_name, repairs)))


def mask_of(labels: Volume, study: PetStudy) -> Mask:
    """The same for a label map in memory."""
    repairs: list[str] = []
    return _placed(rois_of([labels], {}, repairs), (), labels.grid, study, "", repairs)


def _dicom_rois(path: Path, study: PetStudy) -> list[Roi]:
    found = find_annotations(path, ())
    if len(found) != 1:
        raise RefusalError(
            f"{path} holds {len(found)} masks." if found else f"{path} is not a mask.",
            "Give {field} one file: .nii, .nii.gz, .nrrd, .mha, a DICOM SEG or an RTSTRUCT.",
            "ambiguous" if found else "not_applicable",
            "mask",
        )
    scans = ((study.pet, study.pet_slices), (study.ct, study.ct_slices))
    return found[0].rois(
        [((one if slices else one.upright()).grid, slices) for one, slices in scans if one]
    )


def _placed(
    rois: list[Roi],
    labels: Sequence[str],
    grid: Grid | None,
    study: PetStudy,
    file: str,
    repairs: list[str],
) -> Mask:
    pet, parts, cut, empty = study.pet.upright().grid, list[MaskPart](), [], []
    chosen = _named(rois, labels) if labels else _likely_lesions(rois)
    for roi in chosen:
        if (drawn := roi.draw()) is None:
            empty.append(roi)
            continue
        on_pet = drawn.on(pet)
        parts += (MaskPart(roi.label, roi.name or None, one) for one in _groups(on_pet, pet))
        cut += [roi.label] * on_pet.is_cut
        check_roi_count(len(parts))
    if cut and not parts:
        raise RefusalError(
            "The mask lies wholly outside the PET.",
            "Check that {field} is this study's, and was saved with its origin and orientation.",
            "conflict",
            "mask",
        )
    cautions = [Caution.EMPTY_MASK.stated()] * (not parts)
    if cut:
        cautions.append(Caution.MASK_BEYOND_PET.stated(labels=", ".join(map(str, cut))))
    litres = max((one.region.mask.sum() for one in parts), default=0) * pet.voxel_ml / 1000
    if litres > _LARGEST_LESION_LITRES:
        cautions.append(Caution.MASK_TOO_LARGE.stated(litres=round(litres)))
    if grid and (distance_mm := _displacement_mm(grid, study)):
        cautions.append(Caution.MASK_DISPLACED.stated(distance_mm=round(distance_mm)))
    left_out = tuple(str(roi) for roi in rois if roi not in chosen)
    record = GivenMask(file=file, left_out=left_out, empty=tuple(map(str, empty)))
    return Mask(parts, record, cautions, repairs)


def _named(rois: list[Roi], labels: Sequence[str]) -> list[Roi]:
    def called(label: str) -> list[Roi]:
        key = label.strip().casefold()
        found = [roi for roi in rois if key in (str(roi.label), roi.name.casefold())]
        if not found and "," in label:
            return [roi for part in label.split(",") if part.strip() for roi in called(part)]
        if not found and key != _EVERY:
            raise _choose(f"The mask has no structure {label.strip()!r:.80}.", rois, "missing")
        return found or rois

    wanted = {roi.label for label in labels for roi in called(label)}
    return [roi for roi in rois if roi.label in wanted]


def _likely_lesions(rois: list[Roi]) -> list[Roi]:
    """All but organs and planning aids. Beside those and a named lesion, the unclear go too."""
    has_roles = len({roi.role for roi in rois}) > 1  # Some programs call everything an organ.
    verdicts = [is_lesion_named(roi.name) for roi in rois]
    for index, roi in enumerate(rois):
        if has_roles and verdicts[index] is None and roi.role in {"GTV", *_NO_LESION_ROLES}:
            verdicts[index] = roi.role == "GTV"
    is_a_plan = True in verdicts and verdicts.count(False) > 1
    wanted = (True,) if is_a_plan else (True, None)
    chosen = [roi for roi, verdict in zip(rois, verdicts, strict=True) if verdict in wanted]
    if len(rois) > 1 and not (True in verdicts or verdicts.count(False) < 2):
        raise _choose("None of the mask's structures is named as a lesion.", rois, "ambiguous")
    return chosen or rois


def _choose(cause: str, rois: list[Roi], code: Code) -> RefusalError:
    listed = f"{'; '.join(map(str, rois)):.2000}" or "none"
    advice = f"Give {{field}} a number or a name for each one to measure, or {_EVERY}."
    return RefusalError(f"{cause} It has: {listed}.", advice, code, "label")


def _groups(on_pet: RoiVoxels, pet: Grid) -> Iterator[Region]:
    """A group that holds no voxel's centre gets the voxel that has most of it."""
    held, touched, _ = on_pet
    if not len(held) + len(touched):
        return
    reach = Region.at(np.concatenate([held, touched]))
    groups, sizes = components(grown(reach.mask, pet.crop(reach.box), _SAME_LESION_MM / 2))
    of_held, of_touched = (groups[*(voxels - reach.corner).T] for voxels in (held, touched))
    for group in range(1, len(sizes)):
        voxels = held[of_held == group]
        if not len(voxels):
            voxels, counts = np.unique(touched[of_touched == group], axis=0, return_counts=True)
            voxels = voxels[counts.argmax()]
        yield Region.at(voxels)


def _displacement_mm(grid: Grid, study: PetStudy) -> float:
    """How far a mask lies from a scan with its shape, as when a program has lost its origin."""
    scans = (scan.grid for scan in (study.pet, study.ct) if scan)
    twins = [scan for scan in scans if sorted(scan.shape) == sorted(grid.shape)]
    gaps_mm = [float(np.abs(np.subtract(one.bounds_mm, grid.bounds_mm)).max()) for one in twins]
    return gap if (gap := min(gaps_mm, default=0)) > study.pet.grid.spacing_mm.min() / 2 else 0
