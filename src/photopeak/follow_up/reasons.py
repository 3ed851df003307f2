"""Why a response is what it is: each reason as a code, its values and its one wording."""

from photopeak.findings import Wording


class Reason(Wording):
    # The grounds for a category.
    NEW_LESION = "New lesions: {findings}."
    TARGET_RISES = "The target's {quantity} rose {trend}, by at least 30% and 0.8."
    TLG_RISES = "The lesions' TLG rose {trend}, by at least 75%, with no fall in {quantity}."
    ALL_RESOLVED = "Every lesion is under the liver's mean and like its surroundings. None is new."
    TARGET_FALLS = (
        "The target's {quantity} fell {trend}, by at least 30% and 0.8. No other lesion has "
        "grown, and none is new."
    )
    OTHER_GROWS = "The target's {quantity} fell {trend}, but a lesion has grown: {findings}."
    TARGET_STABLE = (
        "The target's {quantity} went {trend}, which is not a change of both 30% and 0.8. "
        "No lesion is new."
    )
    TLG_RISES_AS_PEAK_FALLS = (
        "The lesions' TLG rose {trend}. That would be progression but for the fall in {quantity}."
    )

    # Why there is no response.
    OTHER_PATIENT = "The two studies may not be of one patient. {why}"
    OTHER_ID = "The two studies have different patient IDs."
    OTHER_RECORD = "The two studies' records do not fit one patient: {difference}."
    OTHER_HEIGHT = (
        "SUL rests on a height of {prior:.0f} cm, then {current:.0f} cm, which alone changes it. "
        "One of them should be corrected."
    )
    NOT_FDG = "PERCIST is for FDG, and these studies are of another tracer."
    POOR_REGISTRATION = "The two bodies could not be laid on each other, so the pairs are in doubt."
    NOT_COMPARABLE = "{label}: {values}, where PERCIST asks for {rule}."
    NO_LESION = "The prior study has no lesion to measure a response by."
    NOT_MEASURABLE = (
        "No lesion was measurable in the prior study: the hottest had {quantity} {peak:.2f}, "
        "under the {threshold:.2f} that PERCIST asks for."
    )
    NO_REFERENCE = (
        "Neither the liver nor the blood pool could be measured in the {role} study, so its "
        "uptake cannot be judged."
    )
    MISSED_NOW = "The current PET misses the place of an earlier finding: {findings}."
    MISSED_BEFORE = "The prior PET missed the place of a finding that may be new: {findings}."
    CUT_OFF = "One of the PETs misses part of a lesion: {findings}."
    NEW_FOCUS = "New foci await a reader: {findings}."
    FAINT_FOCUS = "Faint foci in the lung may be new, and await a reader: {findings}."
    GROWING_FOCUS = "Growing foci await a reader: {findings}."
    OPEN_FOCI = "It would be {category} if the foci that await a reader are tumour."
    UNLISTED_RISE = (
        "The rise is in uptake that the current study does not list, at the place of {findings}. "
        "A reader should look at it."
    )
    UNLISTED_BASELINE = (
        "The change is measured from uptake that the prior does not list, at the place of "
        "{findings}. If that was tumour, it should be outlined in the prior."
    )
    FAINT_NEW_LESION = (
        "What is new is no hotter than the tissue beside it, so it awaits a reader: {findings}."
    )
    UNSEEN_DISEASE = "The current study may hold more disease than it lists. {alert}"

    # What else a reader should know.
    BY_SUV = "SUVpeak is compared, since SULpeak takes a height and a sex for both studies."
    UNCOUNTED_FOCI = "Steady foci that await a reader are not counted: {findings}."
    UNOUTLINED_NOW = (
        "The current volume and TLG are too low: they lack what is still there, but has no "
        "outline, of the prior's {findings}."
    )
    UNOUTLINED_BEFORE = (
        "Both studies' volume and TLG leave out what the prior shows but has no outline of: "
        "{findings}."
    )
    OTHER_NAME = "The two studies bear different names."
    UNCHECKED = "Not checked, since the studies do not say: {conditions}."
    UNCONFIRMED_PATIENT = "The anatomy could not confirm that this is one patient. {why}"
    UNDATED = "The dates do not tell which study is the earlier, so they were taken as given."
    OTHER_OUTLINES = (
        "The prior's outlines ({prior}) and the current study's ({current}) are of different "
        "kinds, so volume and TLG are compared at 41% of SUVmax."
    )
    PRIOR_OF_LUNGS_ONLY = "The prior lists only the lungs, so its PET was measured elsewhere."
