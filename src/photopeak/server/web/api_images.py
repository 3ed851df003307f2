"""The images of a study's current version, as numbers: the viewer does its own windowing."""

from typing import Annotated

from fastapi import APIRouter, Query

from photopeak.server.storage.desk import current_version
from photopeak.server.storage.versions import Version
from photopeak.server.storage.viewer import (
    MIP_STEP_DEGREES,
    Extent,
    Layer,
    Plane,
    Point,
    Slice,
    Viewer,
    open_viewer,
)
from photopeak.server.web.context import Number, UserVisit, Visiting

router = APIRouter(prefix="/studies/{study_id}/versions/{version}", tags=["Images"])
Millimetres = Annotated[float, Query(gt=-1e6, lt=1e6)]
Degrees = Annotated[int, Query(ge=0, lt=360, multiple_of=MIP_STEP_DEGREES)]


@router.get("/extent")
def get_extent(visit: Visiting, study_id: str, version: Number) -> Extent:
    """Where the PET lies in patient space."""
    return _open(visit, study_id, version)[0].extent


@router.get("/slices/{plane}")
def get_slice(
    visit: Visiting, study_id: str, version: Number, plane: Plane, at_mm: Millimetres
) -> Slice:
    """CT, PET and outlines at this z (axial), y (coronal) or x (sagittal)."""
    viewer, stored = _open(visit, study_id, version)
    return viewer.slice(plane, at_mm, viewer.timepoint(stored.automatic, stored.review).labels)


@router.get("/mip")
def get_mip(visit: Visiting, study_id: str, version: Number, degrees: Degrees = 0) -> Layer:
    """The maximum-intensity projection: from the front at 0 degrees, and the left at 90."""
    return _open(visit, study_id, version)[0].mip(degrees)


@router.get("/mip/hottest")
def get_hottest_point(
    visit: Visiting,
    study_id: str,
    version: Number,
    degrees: Degrees,
    rightwards_mm: Millimetres,
    z_mm: Millimetres,
) -> Point:
    """The voxel, in LPS mm, that a point of the projection shows."""
    return _open(visit, study_id, version)[0].hottest_behind(degrees, rightwards_mm, z_mm)


def _open(visit: UserVisit, study_id: str, version: int) -> tuple[Viewer, Version]:
    with visit.store.reading() as database:
        stored = current_version(database, study_id, version)
    return open_viewer(visit.store.version_folder(study_id, version)), stored
