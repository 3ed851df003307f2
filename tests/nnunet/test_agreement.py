"""Imported models against nnunetv2's own predictor, on folders that its trainer writes."""

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

pytest.importorskip("nnunetv2")

import torch
from nnunetv2.inference.sliding_window_prediction import compute_steps_for_sliding_window
from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape

from benchmarks.nnunet_peer import INTENSITIES, Shape, predict, vary, write_model
from photopeak.imaging import Grid, read_nifti
from photopeak.models import Channel, Interpolation, Part
from photopeak.models.preparation import PreparedScan
from photopeak.models.sliding_window import patch_starts
from tests.nnunet.folders import (
    LESION_TRACER,
    LION,
    ORGANS,
    TOTAL_SEGMENTATOR,
    as_lesion_tracers,
    imported,
    part_of_five,
)

THICK = Shape(
    channels=("SUV", "CT"),
    schemes=("ZScoreNormalization", "RescaleTo01Normalization"),
    spacing=(10.0, 3.0, 3.0),
    patch=(12, 40, 32),
    strides=([1, 1, 1], [1, 2, 2], [2, 2, 2]),
    kernels=([1, 3, 3], [3, 3, 3], [3, 3, 3]),
    folds=(1, 3),
    in_plans={"transpose_forward": (2, 0, 1)},
    in_configuration={"use_mask_for_norm": [True, False]},
)
REGIONS = Shape(
    trainer="nnUNetTrainerBN",
    schemes=("NoNormalization",),
    labels={"background": 0, "tumour": [1, 2], "necrosis": 2, "ignore": 3},
    in_dataset={"regions_class_order": [1, 2]},
    in_configuration={
        f"resampling_fn_{what}{end}": value
        for what in ("data", "probabilities")
        for end, value in (("", "resample_torch_fornnunet"), ("_kwargs", {"is_seg": False}))
    },
)


def write_study(folder, spacing_mm):
    """A PET and a CT in RAS: a textured ellipsoid off the middle, with no counts around it."""
    shape = np.rint(np.divide((190, 150, 170), spacing_mm)).astype(int)
    x, y, z = np.ogrid[tuple(slice(-1, 1, 1j * size) for size in shape)]
    body = (x - 0.1) ** 2 / 0.7 + (y + 0.1) ** 2 / 0.6 + z**2 / 2 < 1
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, *shape)), (0, 1, 1, 1))
    arrays = {"pet": body * np.exp(6 * noise[0]), "ct": np.where(body, 2000 * noise[1], -1000)}
    images = {
        name: nibabel.Nifti1Image(array.astype(np.float32), np.diag([*spacing_mm, 1]))
        for name, array in arrays.items()
    }

    def saved(name, code):
        turning = nibabel.orientations.ornt_transform(
            *map(nibabel.orientations.axcodes2ornt, ("RAS", code))
        )
        images[name].as_reoriented(turning).to_filename(folder / f"{name}-{code}.nii.gz")
        return folder / f"{name}-{code}.nii.gz"

    return saved


def dice(ours, theirs):
    """Of all labels together. nnU-Net's 16-bit sums round off near a scan's corners."""
    assert np.sort(np.bincount(theirs.astype(int).ravel()))[-2] > 500
    return 2 * np.sum((ours == theirs) & (ours > 0)) / (np.sum(ours > 0) + np.sum(theirs > 0))


def marking_often(network):
    vary(network)
    network.decoder.seg_layers[-1].bias[-1] += 0.5 * (network.decoder.num_classes > 3)


@pytest.mark.parametrize(
    ("shape", "trained_in", "spacing_mm", "options", "name"),
    [
        (LION, "LAS", (4.0, 4.0, 3.3), "", "LION (FDG)"),
        (LESION_TRACER, "LAS", (5.5, 5.5, 3.0), "", "LesionTracer"),
        (TOTAL_SEGMENTATOR, "RAS", (2.0, 2.0, 7.0), "", "TotalSegmentator (3 mm)"),
        (THICK, "PIR", (4.0, 4.0, 5.0), "--orientation pir --step 0.8", "Dataset001_Site"),
        (REGIONS, "LPS", (4.0, 6.0, 5.0), "--step 1 --mirror --name Ours", "Ours"),
    ],
    ids=["LION", "LesionTracer", "TotalSegmentator", "thick", "regions"],
)
def test_the_labels_are_nnunets(tmp_path, shape, trained_in, spacing_mm, options, name):
    folder, saved = write_model(tmp_path, shape, marking_often), write_study(tmp_path, spacing_mm)
    files = [saved("ct" if one == "CT" else "pet", trained_in) for one in shape.channels]
    step = float(options.partition("--step ")[2].partition(" ")[0] or 0.5)
    predict(folder, files, tmp_path / "theirs.nii.gz", shape.folds, "mirror" in options, step)
    if shape is LESION_TRACER:
        as_lesion_tracers(folder)
    task = "organs" if shape is TOTAL_SEGMENTATOR else "lesions"
    model = imported([folder.parent], task, tmp_path / "models", *options.split())
    assert model.name == name
    assert model.card.tumour_labels == {"LION (FDG)": (11,), "Ours": (1, 2)}.get(
        name, (1,) * (task == "lesions")
    )
    for stored_in in ("LPI", "ASR"):
        pet, ct = (read_nifti(saved(one, stored_in)) for one in ("pet", "ct"))
        theirs = read_nifti(tmp_path / "theirs.nii.gz").reoriented_like(pet.grid).array
        assert dice(model.labels(pet, ct).array, theirs) >= 0.99
    if task == "lesions":
        assert dice(model.marks(pet, ct).array, np.isin(theirs, model.card.tumour_labels)) >= 0.99


def test_totalsegmentators_later_parts_cover_the_earlier(tmp_path):
    saved, expected = write_study(tmp_path, (5.0, 5.0, 6.0)), 0
    for number in range(1, 6):
        folder = write_model(tmp_path / "results", part_of_five(number), rarely_marking(number))
        predict(folder, [saved("ct", "RAS")], tmp_path / "part.nii.gz")
        part = read_nifti(tmp_path / "part.nii.gz")
        expected = np.where(part.array, number, expected)
    model, counts = imported([tmp_path / "results"], "organs", tmp_path / "models"), []
    ours = model.labels(None, read_nifti(saved("ct", "LPS")), lambda *now: counts.append(now))
    assert list(model.card.labels.values()) == list(ORGANS[:5])
    assert dice(ours.reoriented_like(part.grid).array, expected) >= 0.99
    assert counts == sorted(counts)
    assert counts[-1][0] == counts[-1][1]


def rarely_marking(seed):
    def set_weights(network):
        torch.manual_seed(seed)
        network.apply(network.initialize)
        vary(network)
        network.decoder.seg_layers[-1].bias[0] += 0.5

    return set_weights


_SPACINGS = st.tuples(*[st.sampled_from([1.0, 1.5, 2.04, 3.27, 5.0])] * 3)


@given(_SPACINGS, _SPACINGS, st.sampled_from([0, 1, 3]), st.sampled_from([None, True, False]))
def test_a_scan_is_resampled_as_nnunet_does(own_mm, wanted_mm, order, is_parted):
    hu = np.random.default_rng(1).normal(0, 900, (11, 13, 17)).astype(np.float32)
    low, high = (INTENSITIES["CT"][f"percentile_{end}"] for end in ("00_5", "99_5"))
    way = Interpolation(order=order, coarse_order=0, parts_coarse_axis=is_parted)
    channels = [Channel(image="ct", window=(low, high), offset=100, scale=300)]
    part = Part.model_construct(spacing_mm=wanted_mm, channels=channels, forth=way, back=way)
    scan = PreparedScan([hu], Grid(hu.shape, np.diag([*own_mm, 1])), part)
    theirs = resample_data_or_seg_to_shape(
        (hu.clip(low, high)[None] - 100) / 300,
        scan.shape,
        np.float32(own_mm),
        wanted_mm,
        order=order,
        force_separate_z=is_parted,
    )
    half = scan.shape[0] // 2
    ours = np.concatenate([scan.slab(slice(half)), scan.slab(slice(half, None))], axis=1)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@given(st.integers(1, 256), st.integers(0, 900), st.sampled_from([0.25, 0.5, 0.8, 1]))
def test_patches_lie_where_nnunets_do(patch, more, step):
    (theirs,) = compute_steps_for_sliding_window((patch + more,), (patch,), step)
    assert patch_starts(patch + more, patch, step) == theirs
