import pytest

from photopeak.anatomy.labels import Organ
from photopeak.findings.names import EITHER_LUNG, TUMOUR, likeness, organ_named, organs_named

NAMES = {
    "lesion": "GTV, GTV-1, gtv1, GTVp, GTVn2, GTVprimary, GTV_Lung_L, GTV-Lung, PET-GTV, RUL-GTV, "
    "GTV_6000, MTV 40%, Lesion 1, LUNG TUMOUR, lungtumor, LungNodule, Liver_lesion, Mass, "
    "Hilar mass, Neoplasm Primary, Adenocarcinoma, Metastases, Primary, FDG-avid tumor, "
    "Non-small cell lung cancer, Nodule 12 mm, Dr A GTV",
    "other": "Heart-GTV, Lung_L-GTV, Lungs - GTV, Esophagus-GTVp, LUNG-GTV, Lung_minus_GTV, "
    "Lung sub GTV, Lungs w/o tumor, Body-Tumor, GTV_Ring, GTVring, RingGTV, GTV^Shell, GTV+5mm, "
    "GTV + 0.5, GTV_exp, zGTV, z_GTV_opt, _GTV, PTV, CTV_Primary, ITV, IGTV, iGTV, Tumor bed, "
    "Peritumoral edema, Non-tumor, Normal lung no tumor, Musc_Masseter_L, Muscle mass, "
    "Primary bronchus, Liver",
    "doubtful": "Lung_GTV, Lung_L_GTV, LUNGGTV, Liver GTV, Lung-Tumor",
    "nameless": "Segment 1, ROI_2, 3",
}


@pytest.mark.parametrize("kind", NAMES)
def test_names_that_only_resemble_a_lesions(kind):
    assert {
        name: likeness(name) for name in NAMES[kind].split(", ") if likeness(name) != kind
    } == {}


@pytest.mark.parametrize(
    ("name", "organ"),
    [
        ("lung_upper_lobe_left", Organ.LEFT_LUNG),
        ("Lung_R", Organ.RIGHT_LUNG),
        ("RtLung", Organ.RIGHT_LUNG),
        ("Lungs-GTV", EITHER_LUNG),
        ("heart_myocardium", Organ.HEART),
        ("A_Aorta", Organ.AORTA),
        ("vertebrae_T4", Organ.VERTEBRAE),
        ("GTV_Lung_L", TUMOUR),
        ("Heart+5mm", Organ.NONE),
        ("lung_vessels", Organ.NONE),
        ("Lung_Ring", Organ.NONE),
        ("GTV_Ring", Organ.NONE),
        ("Musc_Masseter_L", Organ.NONE),
        ("SpinalCord", Organ.NONE),
    ],
)
def test_organs_names(name, organ):
    assert organ_named(name) == organ


def test_a_livers_tumour_is_not_the_whole_liver():
    assert organs_named({1: "liver_tumor"}) == {1: TUMOUR}
    assert organs_named({1: "liver_tumor", 2: "liver"}) == {1: Organ.LIVER, 2: Organ.LIVER}
