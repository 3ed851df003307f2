"""Why a finding or a whole result is in doubt: each as a code, its values and its one wording."""

from enum import Enum

from pydantic import Field

from photopeak.records import Record


class Statement(Record):
    """Its text is stored too, so that a result reads for ever as it did when it was signed."""

    code: str
    values: dict[str, float | str] = Field(default_factory=dict)
    text: str


class Wording(Enum):
    """A member's name is its code, and its value is its sentence."""

    @property
    def code(self) -> str:
        return self.name.lower()

    def stated(self, **values: float | str) -> Statement:
        return Statement(code=self.code, values=values, text=self.value.format(**values))


class Doubt(Wording):
    """Why a finding is for review, and not a lesion."""

    OUTSIDE_LUNGS = "Looks like tumour, but lies outside the lungs."
    MOSTLY_OUTSIDE_LUNGS = "Looks like tumour, but lies mostly outside the lungs."
    TOO_SMALL = "Avid, but under the size limit of {limit_ml:g} mL."
    UNSURE = "The network is unsure whether this is tumour."
    TOO_FAINT = "Looks like tumour, but is under SUV {limit_suv:g}."
    LIKE_BLOOD = "Looks like tumour, but is little hotter than the blood pool."
    LIKE_LIVER = "Looks like tumour, but lies against the liver and is no hotter than it."
    PEAKS_IN_ORGAN = "Looks like tumour, but its uptake peaks in the organ beside it."
    UNMARKED_IN_LUNG = "Stands out in the lung, but the network did not mark it."
    STANDS_OUT = "Stands out outside the lungs, and no normal uptake explains it."
    ONLY_ON_MIP = "It could be normal uptake, but the MIP network marks it."
    LEFT_OUT_OF_MASK = "The network marks this as a lesion, but the edited mask leaves it out."
    LEFT_OUT_BY_MODEL = "The network marks this as a lesion, but the imported model does not."


class Normal(Wording):
    """Why uptake was dismissed."""

    BRAIN = "The brain's own uptake."
    MYOCARDIUM = "The heart's own uptake."
    BLOOD_POOL = "Blood pool, or a vessel's wall."
    URINE = "Urine, in a kidney or the bladder."
    URETER = "Urine in a ureter."
    BOWEL = "The stomach's or the bowel's own uptake."
    OESOPHAGUS = "A band of uptake along the oesophagus."
    HEAD_AND_NECK = "The mouth, tonsils, larynx or salivary glands."
    THYROID = "Even or mild uptake in the thyroid."
    ORGANS_OWN = "Little hotter than the rest of its organ."
    MARROW = "Marrow: little hotter than the rest of the skeleton."
    MUSCLE = "Working muscle."
    BROWN_FAT = "Brown fat."
    INJECTION_SITE = "The injection site, or tracer on the skin."
    NO_CT = "Lies outside the body as the CT shows it, so it could not be judged."
    EDGE_NOISE = "Noise at the end of the scan."
    FAINT = "Too faint to tell from the tissue around it."


class ScanRange(Wording):
    BETWEEN = "Range: {length_cm:.0f} cm, from the {top} to the {bottom}."
    WITHIN = "Range: {length_cm:.0f} cm, within the {top}."


class Caution(Wording):
    """Why finding nothing would not mean that nothing is there."""

    LUNG_MISSING = (
        "Only {volume_ml:.0f} mL of the {side} lung was found: it is out of view, "
        "collapsed or resected."
    )
    CT_COVERAGE = "The CT does not cover the lungs wholly."
    BEYOND_CT = (
        "The CT misses {length_cm:.0f} cm of the PET. Only what the MIP network marks is listed "
        "there, so the list of findings may be incomplete."
    )
    UNLABELLED_AIR = "{volume_ml:.0f} mL of air in the chest lies outside the lungs as outlined."
    PET_COVERAGE = "The PET covers only {percent:.0f}% of the lungs."
    MISSING_SLICES = (
        "{series} slices are missing. They were interpolated, so a lesion there "
        "may be missed or mismeasured."
    )
    IMPLAUSIBLE_SUV = (
        "The {reference}'s SUV of {suv:.15g} is implausible ({low:g} to {high:g} is expected), so "
        "every SUV is in doubt. Check the weight, dose and injection time."
    )
    UNCHECKED_SUV = (
        "Neither the liver nor the blood pool could be measured, so the SUVs are unchecked."
    )
    UNRELATED_CT = (
        "The PET's uptake does not follow the CT's anatomy: they may not belong together."
    )
    MISREGISTERED = "The PET and the CT are misregistered by about {distance_mm:.0f} mm."
    NO_LUNGS = "The lungs are not in view, so they were not assessed. The rest of the scan was."
    AIRLESS_LUNG = (
        "Only {volume_ml:.0f} mL of the {side} lung holds air. A tumour in collapsed or "
        "consolidated lung may be missed or mismeasured."
    )
    WIDESPREAD_LUNG = (
        "Widespread uptake in the lungs, as in miliary metastases, lymphangitis or infection. "
        "The list of findings and the totals are incomplete."
    )
    WIDESPREAD_PLEURA = (
        "Widespread uptake along the {side} pleura. The list of findings and the totals are "
        "incomplete."
    )
    DISEASED_LIVER = (
        "The liver's uptake is high or uneven all over, so the blood pool is the reference. The "
        "list of findings and the totals may be incomplete."
    )
    WIDESPREAD_MARROW = (
        "Widespread uptake in the marrow, at SUV {suv:g}: stimulation, or diffuse disease. The "
        "list of findings and the totals may be incomplete."
    )
    BROWN_FAT = (
        "Active brown fat or muscle was dismissed in {count:.0f} places, and nodes can hide "
        "among them. The list of findings may be incomplete."
    )
    TOO_MANY = (
        "There are {count:.0f} findings, and only the {listed:.0f} largest are listed. The list "
        "and the totals are incomplete."
    )
    CHILD = (
        "The patient is a child, aged {age_years:.0f}. Detection was made for adults, and takes "
        "no account of the thymus or of growing bone."
    )
    EMPTY_MASK = "The mask is empty, so it gives no lesion. That does not show that there is none."
    MASK_ON_NO_UPTAKE = (
        "The mask lies on no uptake at {lesions}: the SUVs there are like those around it. Check "
        "that it is this study's, is not mirrored or shifted, and outlines no organ."
    )
    MASK_TOO_LARGE = (
        "The mask has a lesion of {litres:.0f} litres. Check that it is not inverted, and does not "
        "outline the body."
    )
    MASK_DISPLACED = (
        "The mask has a scan's shape, but its header puts it up to {distance_mm:.0f} mm from that "
        "scan. It was measured where its header puts it."
    )
    MASK_BEYOND_PET = (
        "The mask reaches beyond the PET, with label {labels}. Only what lies inside was "
        "measured, so the totals are incomplete."
    )


INCOMPLETE = frozenset(
    caution.code
    for caution in (
        *(Caution.WIDESPREAD_LUNG, Caution.WIDESPREAD_PLEURA, Caution.DISEASED_LIVER),
        *(Caution.WIDESPREAD_MARROW, Caution.BROWN_FAT, Caution.TOO_MANY, Caution.MASK_BEYOND_PET),
        Caution.BEYOND_CT,
    )
)
"""The codes of the cautions that say that there may be more disease than is listed."""
