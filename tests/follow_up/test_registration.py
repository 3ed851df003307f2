"""Registration against moves whose truth is known."""

import json

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from photopeak.anatomy import BONES, Structure, is_among, is_lung, organs_on, structures_by_name
from photopeak.anatomy.structures import organs_among
from photopeak.errors import RefusalError
from photopeak.follow_up import BodyShape, Registration, register
from photopeak.imaging import Grid, Volume, read_nifti, resample, resample_labels
from photopeak.simulation.rescanning import another_day
from tests.strategies import axis_orders, flips, turned
from tests.support import centres, ramp


def drawn(diaphragm_mm=0):
    """A chest of ellipsoids. The lungs end, and the liver begins, at the diaphragm."""
    grid = Grid.axial((-150, -100, -200), (150, 100, 140), 4)
    x, y, z = grid.coordinates_mm()
    labels = np.zeros(grid.shape, np.uint8)

    def inside(centre, radii):
        return sum(((a - c) / r) ** 2 for a, c, r in zip((x, y, z), centre, radii, strict=True)) < 1

    labels[inside((0, 0, -60), (140, 90, 400))] = Structure.SOFT_TISSUE
    labels[inside((-62, 0, -60), (50, 65, 170)) & (z > diaphragm_mm - 70)] = Structure.RIGHT_LUNG
    labels[inside((62, 5, -60), (45, 60, 160)) & (z > diaphragm_mm - 80)] = Structure.LEFT_LUNG
    labels[inside((-50, 0, diaphragm_mm - 110), (60, 55, 50))] = Structure.LIVER
    labels[inside((10, -25, -30), (45, 40, 40))] = Structure.HEART
    labels[inside((0, 60, 0), (16, 16, 1e4))] = Structure.VERTEBRAE
    return Volume(labels, grid)


def slices(volume, start, stop):
    return volume.crop((slice(start, stop), *(slice(0, n) for n in volume.grid.shape[1:])))


def pulled(volume, grid, places, order=0):
    indices = np.moveaxis(volume.grid.to_index(places), -1, 0)
    return Volume(ndimage.map_coordinates(volume.array, indices, order=order, mode="nearest"), grid)


def misses_mm(registration, grid, places, mask):
    voxels = np.argwhere(mask)[::20]
    found = registration.to_current(places[tuple(voxels.T)])
    return np.linalg.norm(found - grid.to_patient(voxels), axis=1)


@pytest.fixture(scope="module")
def breath():
    return register(BodyShape(drawn()), BodyShape(drawn(diaphragm_mm=-24)))


@pytest.fixture(scope="module")
def trunk(data):
    """A real trunk's labels, the same on another day, and the true place of each voxel of that."""
    folder = data / "anatomy" / "totalseg-s0004"
    numbers = read_nifti(folder / "labels.nii.gz")
    numbers = resample_labels(numbers, Grid.axial(*numbers.grid.bounds_mm, 4))
    names = {int(k): v for k, v in json.loads((folder / "labels.json").read_text()).items()}
    prior = structures_by_name(numbers, names)
    grid, places = another_day(prior, np.random.default_rng(0))
    return prior, pulled(prior, grid, places), places


@settings(max_examples=8, phases=[Phase.generate])
@given(
    st.tuples(*[st.floats(-8, 8)] * 3), st.tuples(*[st.floats(-1500, 1500)] * 3), axis_orders, flips
)
def test_a_rigid_move_is_found_in_any_frame_and_order_of_axes(degrees, shift, order, signs):
    prior, move = drawn(), np.eye(4)
    move[:3, :3], move[:3, 3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift
    low, high = prior.grid.bounds_mm
    grid = Grid.axial(low + shift, high + shift, 4)
    current = pulled(prior, grid, (centres(grid) - shift) @ move[:3, :3])
    stored = turned(grid, order, signs)
    current = Volume(
        current.reoriented_like(stored).array, Grid(stored.shape, stored.affine, "1.2")
    )
    registration = register(BodyShape(prior), BodyShape(current))
    points = centres(prior.grid)[is_lung(prior.array)][::200]
    truth = points @ move[:3, :3].T + shift
    for found, true in (
        (registration.to_current(points), truth),
        (registration.to_prior(truth), points),
    ):
        misses = np.linalg.norm(found - true, axis=1)
        assert np.median(misses) < 2.5
        assert misses.max() < 7  # A voxel's diagonal.
    assert registration.fit.trust == "good"


def test_the_liver_follows_the_breath_and_the_apex_and_the_spine_do_not(breath):
    liver, apex, spine = (-50, 0, -110), (-62, 0, 90), (0, 68, -90)
    rises = (breath.to_current([liver, apex, spine]) - [liver, apex, spine])[:, 2]
    assert rises[:2] == pytest.approx([-24, 0], abs=3)
    assert abs(rises[2]) < 12


@given(st.tuples(*[st.floats(-600, 600)] * 3))
def test_each_way_undoes_the_other_even_outside_the_scan(breath, point):
    np.testing.assert_allclose(breath.to_prior(breath.to_current(point)), point, atol=0.1)


def test_volumes_move_as_points_do(breath):
    source, target = Grid.axial([-90] * 3, [90] * 3, 5), Grid.axial([-60] * 3, (60, 60, 150), 3)
    volume = Volume(ramp(centres(source)).astype(np.float32), source)
    array = breath.onto_prior(volume, target, fill=np.nan).array
    places = breath.to_current(centres(target))
    inside, beyond = places[..., 2] < 85, places[..., 2] > 91
    np.testing.assert_allclose(array[inside], ramp(places[inside]), atol=0.02)  # Under 2 mm.
    assert beyond.any()
    assert np.isnan(array[beyond]).all()
    labels = breath.onto_prior(drawn(-24), drawn().grid).array
    assert labels.dtype == np.uint8
    assert np.mean(labels[drawn().array == Structure.LIVER] == Structure.LIVER) > 0.9


def test_it_is_stored_whole_and_a_later_format_is_refused(breath):
    stored = breath.model_dump_json()
    assert Registration.model_validate_json(stored) == breath
    with pytest.raises(RefusalError) as refused:
        Registration.model_validate_json(stored.replace('"format_version":1', '"format_version":2'))
    assert refused.value.code == "too_new"


@pytest.mark.parametrize("form", ["whole", "chest", "pelvis", "six labels", "on a PET's grid"])
def test_a_real_trunk_is_followed_through_posture_and_breath(trunk, form):
    prior, current, places = trunk
    lungs = np.flatnonzero(is_lung(prior.array).any(axis=(1, 2)))
    start, stop = {"chest": (lungs[0], lungs[-1]), "pelvis": (8, lungs[0] - 20)}.get(form, (8, 160))
    if form == "six labels":
        prior = prior.with_array(organs_among(prior.array))
    elif form == "on a PET's grid":
        low, high = prior.grid.bounds_mm
        prior = organs_on(prior, Grid.axial(low - 80, high + 80, (5.5, 5.5, 3.3)))
    current, places = slices(current, start, stop), places[start:stop]
    registration = register(BodyShape(prior), BodyShape(current))
    mask = is_lung(current.array) | is_among(current.array, (Structure.LIVER, *BONES))
    misses = misses_mm(registration, current.grid, places, mask)
    assert np.median(misses) < 4
    assert np.quantile(misses, 0.9) < 10
    assert np.mean(misses < registration.uncertainty_mm(places[mask][::20])) > 0.9
    assert registration.fit.trust == "good"


@pytest.mark.parametrize(("top", "bottom"), [(95, 105), (60, 140)])
def test_scans_of_different_parts_are_refused(trunk, top, bottom):
    prior, current, _ = trunk
    with pytest.raises(RefusalError, match="do not overlap") as refused:
        register(BodyShape(slices(prior, 0, top)), BodyShape(slices(current, bottom, 170)))
    assert refused.value.code == "not_applicable"


def test_a_short_overlap_and_another_body_are_not_trusted(trunk):
    prior, current, places = trunk
    short = register(BodyShape(slices(prior, 0, 118)), BodyShape(slices(current, 103, 170))).fit
    assert short.trust == "rough"
    true_mm = (
        slices(prior, 0, 118).grid.bounds_mm[1][2] - places[103][current.array[103] > 0, 2].mean()
    )
    assert short.overlap_mm == pytest.approx(true_mm, abs=10)
    affine = np.diag([1.3, 0.8, 1.25, 1]) @ prior.grid.affine
    giant = Volume(prior.array[:, :, ::-1], Grid(prior.grid.shape, affine))
    assert register(BodyShape(prior), BodyShape(giant)).fit.trust != "good"


def test_without_a_ct_the_pets_are_registered_and_a_lesion_has_no_say(real_study, real_analysis):
    organs = real_analysis.organs
    grid, places = another_day(organs, np.random.default_rng(1))
    pet = pulled(resample(real_study.pet, organs.grid), grid, places, order=1)
    mass = pet.with_array(grid.distances_mm(np.mean(grid.bounds_mm, axis=0)) < 45)
    pet = pet.with_array(1.4 * pet.array + 20 * mass.array)
    registration = register(BodyShape(organs, real_study.pet), BodyShape(None, pet, mass))
    assert (registration.fit.basis, registration.fit.trust) == ("pet", "rough")
    misses = misses_mm(registration, grid, places, is_lung(pulled(organs, grid, places).array))
    assert np.median(misses) < 8


@pytest.mark.parametrize("voxels", [0, 1, 30])
@pytest.mark.parametrize("basis", ["ct", "pet"])
def test_next_to_nothing_is_refused(voxels, basis):
    body = drawn()
    specks = body.with_array(np.zeros_like(body.array))
    specks.array[40, 20, 20 : 20 + voxels] = Structure.LIVER
    shapes = [
        BodyShape(one) if basis == "ct" else BodyShape(None, one.with_array(one.array * 0.1))
        for one in (body, specks)
    ]
    for pair in (shapes, shapes[::-1]):
        with pytest.raises(RefusalError):
            register(*pair)


def test_a_phantom_with_a_ct_but_no_organs_is_registered_on_its_pet():
    def phantom(shift_mm):
        grid = Grid.axial(shift_mm - 160, shift_mm + 160, 4)
        is_inside = grid.distances_mm(1.1 * shift_mm) < 110
        labels = Volume(is_inside * np.uint8(Structure.SOFT_TISSUE), grid)
        return BodyShape(labels, Volume(is_inside.astype(np.float32), grid))

    registration = register(phantom(np.zeros(3)), phantom(np.array([100, -200, 300])))
    assert registration.fit.basis == "pet"
    assert registration.to_current([0, 0, 0]) == pytest.approx([110, -220, 330], abs=4)
