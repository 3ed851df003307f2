"""`photopeak evaluate triage`: whom the MIP network flags, anywhere in the scan."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from photopeak.cohorts import NEGATIVE, MipCase, MipCohort
from photopeak.detection import read_mip
from photopeak.evaluation.figures import Figure, keyed, patient_share, summary
from photopeak.evaluation.gallery import MIP_GALLERY_SIZE, mip_picture
from photopeak.evaluation.outputs import (
    mip_cohort_summary,
    section_or,
    table_of_shares,
    write_evaluation,
)
from photopeak.models import Model, Models
from photopeak.pages import Picture, Section, new_axes, picture_of
from photopeak.stats import auc, dice, roc_curve

_CANCER, _NOT_GIVEN = "lung_cancer", "not_given"
_LUNG_CANCER = re.compile(
    r"n?sclc|(primary|(non)?smallcell)?(lung|bronchial|bronchogenic|pulmonary)"
    r"(ca|cancer|(adeno|squamouscell)?carcinoma)"
)


@dataclass(frozen=True)
class _Call:
    case: MipCase
    score: float
    is_flagged: bool
    is_on_tumour: bool | None
    """Whether a mark touches the tumour's mask, where there is one."""
    dice: float | None


def evaluate_mip_network(cohort: MipCohort, out: Path, models: Models) -> list[Figure]:
    """The figures that exist, once the report is written."""
    model, firsts = models.load("triage"), set(cohort.first_scans)
    calls = [_call(case, model) for case in cohort.cases]
    groups: dict[str, list[_Call]] = {_CANCER: [], NEGATIVE: []}
    for call in calls:
        if call.case in firsts:
            groups.setdefault(_group_of(call.case), []).append(call)
    cancers, negatives = groups[_CANCER], groups[NEGATIVE]
    flagged = [
        patient_share(key, f"Flagged: {_title(key, some)}", [call.is_flagged for call in some])
        for key, some in groups.items()
    ]
    hits = [call.is_on_tumour for call in cancers if call.is_on_tumour is not None]
    on_tumour = patient_share(
        "lung_cancer_marked_on_tumour", "Lung cancer marked on the tumour", hits
    )
    on_tumours = [on_tumour, *_on_any_tumour([call for call in calls if call.case in firsts])]
    figures = [figure for figure in (*flagged, *on_tumours) if figure.estimate]
    area, roc = _roc(cancers, negatives) if cancers and negatives else (None, [])

    trained_on = sum(case.fingerprint in model.card.folds for case in cohort.cases)
    about, metrics = mip_cohort_summary(cohort, "triage", model.card.version, trained_on)
    no_cancers = "No diagnosis reads as lung cancer. In a table, write lung_cancer or NSCLC."
    no_negatives = "No diagnosis reads as negative. In a table, write negative or no tumour."
    no_roc = [] if roc else ["There is no ROC curve: it takes both lung cancers and negatives."]
    sections = [
        about,
        Section("Flags", no_roc, [table_of_shares(figures)], roc),
        section_or(
            no_cancers,
            "The least suspicious lung cancers",
            pictures=_gallery(cancers, model, False),
        ),
        section_or(
            no_negatives, "The most suspicious negatives", pictures=_gallery(negatives, model, True)
        ),
    ]
    metrics |= {"flagged": keyed(flagged), **keyed(on_tumours), "roc_area": area}
    rows = [(call.case.id, call.is_flagged, call.score) for call in calls]
    tables = {"predictions.csv": (("id", "flagged", "score"), rows)}
    write_evaluation(out, "triage", "Evaluation of the MIP network", sections, tables, metrics)
    return figures


def _on_any_tumour(calls: list[_Call]) -> list[Figure]:
    overlaps = [(call.case.patient, call.dice) for call in calls if call.dice is not None]
    hits = [bool(call.is_on_tumour) for call in calls if call.dice is not None]
    return [
        patient_share("marked_on_tumour", "Any tumour: a mark lies on it", hits),
        replace(summary("dice", "Any tumour: mean Dice", overlaps, ".3f"), patients=len(hits)),
    ]


def _group_of(case: MipCase) -> str:
    return _CANCER if _LUNG_CANCER.fullmatch(case.diagnosis) else case.diagnosis or _NOT_GIVEN


def _title(group: str, calls: list[_Call]) -> str:
    known = {_CANCER: "lung cancer", NEGATIVE: "negative", _NOT_GIVEN: "no diagnosis given"}
    return known.get(group) or calls[0].case.diagnosis_as_typed or group


def _call(case: MipCase, model: Model) -> _Call:
    mip = case.views()[0]
    scores = read_mip(mip, model, case.fingerprint)
    if "tumour" not in case.masks or not (shares := mip.aligned(case.masks["tumour"]())).any():
        return _Call(case, scores.score, scores.is_flagged, None, None)
    is_on_tumour = bool(scores.suspicion[shares > 0].max() > scores.threshold)
    overlap = dice(shares >= min(0.5, shares.max()), scores.marked)
    return _Call(case, scores.score, scores.is_flagged, is_on_tumour, overlap)


def _roc(cancers: list[_Call], negatives: list[_Call]) -> tuple[float, list[Picture]]:
    truth = [True] * len(cancers) + [False] * len(negatives)
    scores = [call.score for call in (*cancers, *negatives)]
    curve, axes = roc_curve(truth, scores), new_axes("Negatives flagged", "Lung cancers flagged")
    axes.plot(curve.false_positive_rate, curve.sensitivity)
    area = auc(truth, scores)
    return area, [picture_of(axes, f"ROC: the area is {area:.3f}")]


def _gallery(calls: list[_Call], model: Model, highest_first: bool) -> list[Picture]:
    pictures = []
    for call in sorted(calls, key=lambda one: one.score, reverse=highest_first)[:MIP_GALLERY_SIZE]:
        mip = call.case.views()[0]
        reading = read_mip(mip, model, call.case.fingerprint)
        caption = f"{call.case.id}: {call.score:.2f}, {'' if call.is_flagged else 'not '}flagged"
        pictures.append(mip_picture(mip.pixels, caption, reading.marked))
    return pictures
