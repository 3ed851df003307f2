"""The IBSI-SUV objects, and every other rule and refusal, derived from them.

DRO_0_0: a patient of 70 kg and 175 cm, 368.08 MBq at 10:00, decay-corrected to 11:00.
"""

import math
from functools import cache

import numpy as np
import pydicom
import pytest
from pydicom import uid

from photopeak import ReadOptions, RefusalError
from photopeak.imaging.dicom.reading import read_dicom_pet
from photopeak.imaging.nifti import read_nifti
from photopeak.imaging.resampling import resample_labels
from tests.support import edited, enhanced, item, save, with_private

OBJECTS = "0_0 1_0 2_0 2_1 2_2 2_3 2_4 2_5 3_0 3_1 3_2 3_3 3_4 4_0 4_1 4_2 5_0".split()  # noqa: SIM905
EXPECTED = np.array([0.2, 1.0, 4.0])
HALF_LIFE_S = 6586.2
BMI = 70 / 1.75**2
SIEMENS_START, GE_START, PHILIPS_SUV, PHILIPS_BQ = 0x00711022, 0x0009100D, 0x70531000, 0x70531009


@cache
def images_in(folder):
    return [pydicom.dcmread(path) for path in sorted(folder.iterdir())]


@pytest.fixture
def dro(data):
    return lambda name, **tags: edited(images_in(data / f"suv-reference/DRO_{name}/PT"), **tags)


@pytest.fixture
def read(tmp_path):
    def read_images(images, syntax=uid.ExplicitVRLittleEndian, **options):
        return read_dicom_pet(save(tmp_path, images, syntax=syntax), ReadOptions(**options))

    return read_images


@pytest.fixture
def check(data):
    mask = read_nifti(data / "suv-reference/DRO_0_0/mask/DRO_mask.nii.gz")

    def check_reading(pet, times=1.0, tolerance=0.01):
        inside = pet.volume.array[resample_labels(mask, pet.volume.grid).array > 0]
        np.testing.assert_allclose(
            np.quantile(inside, [0, 0.5, 1]), times * EXPECTED, atol=tolerance
        )

    return check_reading


@pytest.mark.parametrize("name", OBJECTS)
def test_each_object(data, check, name):
    pet = read_dicom_pet(data / f"suv-reference/DRO_{name}")
    check(pet, tolerance=0.03 if name == "2_3" else 0.01)


@pytest.mark.parametrize(
    ("suv_type", "sex", "mass_kg"),
    [
        (None, "O", 70),
        ("LBM", "M", 1.10 * 70 - 120 * 0.4**2),
        ("LBM", "F", 1.07 * 70 - 148 * 0.4**2),
        ("LBMJAMES128", "F", 1.07 * 70 - 148 * 0.4**2),
        ("LBMJANMA", "M", 9270 * 70 / (6680 + 216 * BMI)),
        ("LBMJANMA", "F", 9270 * 70 / (8780 + 244 * BMI)),
        ("LBM", "O", (57.8 + 51.22) / 2),
        ("IBW", "M", 48 + 1.06 * 23),
        ("IBW", "F", 45.5 + 0.91 * 23),
    ],
)
def test_suv_types(dro, read, check, suv_type, sex, mass_kg):
    check(read(dro("2_0", SUVType=suv_type, PatientSex=sex)), times=70 / mass_kg)


def test_sul_needs_height_and_sex(dro, read):
    assert read(dro("0_0", PatientSex="M")).derivation.sul_per_suv == pytest.approx(
        9270 / (6680 + 216 * BMI)
    )
    assert read(dro("0_0", PatientSize=None)).derivation.sul_per_suv is None
    assert read(dro("0_0", PatientSex="")).derivation.sul_per_suv is None


@pytest.mark.parametrize(
    ("name", "tags", "repair"),
    [
        ("0_0", {"PatientWeight": 70_000}, "read as grams"),
        ("2_1", {"PatientSize": 175}, "read as cm"),
        ("3_0", {}, "read as MBq"),
        ("3_2", {}, "worked back"),
        ("0_0", {"RadiopharmaceuticalStartDateTime": "20190704100000"}, "kept its clock time"),
        ("4_2", {"RadiopharmaceuticalStartDateTime": "20250102233000"}, "kept its clock time"),
    ],
)
def test_repairs_are_made_and_recorded(dro, read, check, name, tags, repair):
    pet = read(dro(name, **tags))
    check(pet)
    assert any(repair in line for line in pet.repairs)


@pytest.mark.parametrize(
    "tags",
    [
        {"AcquisitionTime": "110004"},
        {"RadiopharmaceuticalStartDateTime": "20250101100000+0900"},
        {
            "RadiopharmaceuticalStartDateTime": "20250101100000-0500",
            "TimezoneOffsetFromUTC": "-0500",
        },
        {
            "RadiopharmaceuticalStartDateTime": "20250101090000+0000",
            "TimezoneOffsetFromUTC": "+0100",
        },
        {"TimezoneOffsetFromUTC": "+1100"},
        {"RadiopharmaceuticalStartDateTime": "20250101"},
        {"SeriesDate": "20240606"},
        {"SeriesDate": "00010101", "AcquisitionDate": "00010101", "StudyDate": "00010101"},
        {"RadiopharmaceuticalStartDateTime": "00010101100000"},
        {"RadiopharmaceuticalStartDateTime": "20250101000000"},
        {"SeriesDate": "", "AcquisitionDate": "", "StudyDate": ""},
        {"SeriesTime": "120000", "FrameReferenceTime": 0},
        {"SeriesTime": None, "FrameReferenceTime": 0},
        {"SeriesTime": "120000", "Manufacturer": "GE", "AcquisitionTime": "110230"},
        {"SeriesType": ["WHOLE BODY", "IMAGE"]},
    ],
    ids=str,
)
def test_headers_that_mean_the_same(dro, read, check, tags):
    check(read(dro("0_0", **tags)))


def test_among_equal_acquisition_times_the_smallest_frame_reference_time_counts(dro, read, check):
    images = dro("0_0", SeriesTime="120000", Manufacturer="GE MEDICAL", FrameReferenceTime=900_000)
    images[7].FrameReferenceTime = 0
    check(read(images))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(("maker", "tag"), [("SIEMENS", SIEMENS_START), ("GE HC", GE_START)])
def test_private_start_times_need_no_creator_and_no_right_date(
    dro, read, check, maker, tag, syntax
):
    images = dro("0_0", Manufacturer=maker, SeriesTime="113000", AcquisitionTime="113000")
    check(read(with_private(images, tag, "DT", "20241209110000.00"), syntax))


@pytest.mark.parametrize("text", ["ANONYMIZED", "19000101000000", "20250101140000"])
def test_a_private_time_that_cannot_be_the_scans_is_passed_over(dro, read, check, text):
    pet = read(with_private(dro("0_0", Manufacturer="GE"), GE_START, "LO", text))
    check(pet)
    assert "ignored it" in pet.repairs[0]


def test_the_scanners_normalisation_is_undone_with_the_headers_sex_and_height(dro, read, check):
    pet = read(dro("2_1"), sex="F", height_cm=160)
    check(pet)
    assert "SUL only" in pet.notes[0]


def test_another_makers_private_tag_is_ignored(dro, read, check):
    check(read(with_private(dro("0_0"), GE_START, "DT", "20250101103000")))


def test_philips_factors(dro, read, check):
    check(read(dro("2_4"), uid.ImplicitVRLittleEndian))
    check(read(with_private(dro("2_4"), PHILIPS_BQ, "DS", "0")))
    check(read(with_private(dro("2_5"), PHILIPS_SUV, "DS", "9")))
    with pytest.raises(RefusalError, match="CNTS"):
        read(with_private(dro("2_4"), PHILIPS_SUV, "DS", "0.0"))


def test_the_scanners_own_factor_is_compared(dro, read):
    factor = 70_000 / 368.08e6 * 2 ** (3600 / HALF_LIFE_S)
    assert not read(with_private(dro("0_0"), PHILIPS_SUV, "DS", f"{factor:.6g}")).notes
    mapping = item(MeasurementUnitsCodeSequence=[item(CodeValue="g/ml{SUVbw}")])
    images = dro("0_0", RealWorldValueMappingSequence=[mapping])
    for image in images:
        image.RealWorldValueMappingSequence[0].RealWorldValueSlope = (
            1.2 * factor * image.RescaleSlope
        )
    assert "1.2 times" in read(images).notes[0]


def test_a_long_half_life_keeps_its_date(dro, read, check):
    zirconium = {"RadionuclideHalfLife": 282_240}
    images = dro("0_0", RadiopharmaceuticalStartDateTime="20241229110000", **zirconium)
    check(read(images), times=2 ** (3 * 86400 / 282_240 - 3600 / HALF_LIFE_S))
    with pytest.raises(RefusalError, match="day cannot be inferred"):
        read(dro("4_1", **zirconium))


def test_an_unusual_uptake_time_gets_a_note(dro, read, check):
    pet = read(dro("4_1", RadiopharmaceuticalStartTime="080000"))
    check(pet, times=2 ** (7200 / HALF_LIFE_S))
    assert "180 minutes" in pet.notes[0]


def test_enhanced_pet(dro, read, check):
    at_eleven = {"DecayCorrected": "YES", "DecayCorrectionDateTime": "20250101110000"}
    check(read(enhanced(dro("1_0", SeriesTime="120000"), **at_eleven)))
    at_ten = read(enhanced(dro("3_1"), **at_eleven | {"DecayCorrectionDateTime": "20250101100000"}))
    check(at_ten)
    assert at_ten.derivation.uptake_minutes == 60
    check(read(enhanced(dro("3_4"), DecayCorrected="NO")))
    check(
        read(enhanced(dro("2_1"), unit="g/ml{SUVlbm}")), times=(77 - 128 * 0.16) / (77 - 120 * 0.16)
    )


@pytest.mark.parametrize(
    ("name", "tag", "options"),
    [
        ("0_0", "PatientWeight", {"weight_kg": 70}),
        ("0_0", "RadionuclideTotalDose", {"dose_mbq": 368.08}),
        ("0_0", "RadionuclideHalfLife", {"half_life_s": HALF_LIFE_S}),
        ("4_1", "RadiopharmaceuticalStartTime", {"injection_time": "10:00"}),
        ("4_0", "RadiopharmaceuticalStartDateTime", {"injection_time": "2025-01-01T10:00"}),
        ("2_1", "PatientSize", {"height_cm": 175}),
        ("2_1", "PatientSex", {"sex": "m"}),
        ("2_2", "PatientWeight", {"weight_kg": 70}),
    ],
)
def test_a_missing_value_is_refused_with_the_option_that_supplies_it(
    dro, read, check, name, tag, options
):
    images, (option,) = dro(name, **{tag: None}), ReadOptions(**options).given
    with pytest.raises(RefusalError, match=option):
        read(images)
    pet = read(images, **options)
    check(pet)
    assert option in [used.source for used in pet.derivation.inputs]


@pytest.mark.parametrize(
    ("name", "options", "times"),
    [
        ("0_0", {"weight_kg": 105}, 1.5),
        ("2_0", {"weight_kg": 105}, 1.5),
        ("2_1", {"weight_kg": 105}, 1.5),
        ("0_0", {"dose_mbq": 736.16}, 0.5),
        ("0_0", {"injection_time": "9:30"}, math.pow(2, 1800 / HALF_LIFE_S)),
    ],
)
def test_overrides_are_applied_and_recorded(dro, read, check, name, options, times):
    pet = read(dro(name), **options)
    check(pet, times)
    assert any("set to" in line for line in pet.repairs)


@pytest.mark.parametrize(
    ("name", "tags", "options", "cause"),
    [
        ("0_0", {"Units": "PROPCPS"}, {}, "PROPCPS"),
        ("0_0", {"Units": None}, {}, "0054,1001"),
        ("0_0", {"Units": "CNTS"}, {}, "CNTS"),
        ("0_0", {"PatientWeight": 0}, {}, "--weight"),
        ("0_0", {"PatientWeight": -70}, {}, "--weight"),
        ("0_0", {"RadionuclideTotalDose": 0}, {}, "--dose"),
        ("0_0", {"RadiopharmaceuticalInformationSequence": []}, {}, "--dose"),
        ("0_0", {"DecayCorrection": None}, {}, "0054,1102"),
        ("0_0", {"RescaleSlope": None}, {}, "0028,1053"),
        ("0_0", {"AcquisitionTime": None}, {}, "0008,0032"),
        ("3_2", {"FrameReferenceTime": None}, {}, "0054,1300"),
        ("3_4", {"ActualFrameDuration": 0}, {}, "0018,1242"),
        ("4_1", {"RadiopharmaceuticalStartTime": "113000"}, {}, "30 minutes after"),
        ("4_1", {"RadiopharmaceuticalStartTime": "130000"}, {}, "1,320 minutes before"),
        ("4_0", {"RadiopharmaceuticalStartDateTime": "20250101112000"}, {}, "20 minutes after"),
        ("2_1", {"PatientWeight": 300, "PatientSize": 1.5}, {}, "not positive"),
        ("2_0", {"SUVType": "BSA"}, {}, "0054,1006"),
        ("2_0", {}, {"dose_mbq": 300}, "--dose cannot apply"),
        ("0_0", {}, {"injection_time": "ten"}, "not a time"),
        ("0_0", {}, {"weight_kg": math.nan}, "in kg"),
        ("0_0", {}, {"height_cm": 1.75}, "in cm"),
        ("0_0", {}, {"dose_mbq": 3.7e8}, "in MBq"),
    ],
)
def test_refusals(dro, read, name, tags, options, cause):
    with pytest.raises(RefusalError, match=cause):
        read(dro(name, **tags), **options)


@pytest.mark.parametrize(
    ("tag", "value"),
    [("PatientWeight", 80), ("Units", "GML"), ("DecayCorrection", "ADMIN"), ("PatientID", "B")],
)
def test_slices_that_contradict_each_other_are_refused(dro, read, tag, value):
    images = dro("0_0")
    setattr(images[5], tag, value)
    with pytest.raises(RefusalError, match=f"0-005.*{tag}"):
        read(images)
