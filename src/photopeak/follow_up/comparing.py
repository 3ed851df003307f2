"""Two studies to their comparison."""

from collections.abc import Iterator, Sequence
from types import MappingProxyType

import numpy as np

from photopeak.findings import Analysis, Result, Statement
from photopeak.follow_up.comparability import (
    are_two_patients,
    bear_two_names,
    check_studies,
    conditions_of,
    interval_days,
    record_conflict,
    sul_scales,
    unlike_heights,
)
from photopeak.follow_up.comparison import Comparison, Criterion, Examination
from photopeak.follow_up.pairing import Corrections
from photopeak.follow_up.percist import Numbers, obstacles, uncounted, unoutlined
from photopeak.follow_up.reasons import Reason
from photopeak.follow_up.registration import register
from photopeak.follow_up.same_patient import SamePatient, check_same_patient
from photopeak.follow_up.surfaces import BodyShape
from photopeak.follow_up.timepoint import Timepoint
from photopeak.follow_up.tracking import Tracks, Viewpoint
from photopeak.follow_up.transform import Registration
from photopeak.models import Models
from photopeak.quantify import Delineation


def compare_analyses(prior: Analysis, current: Analysis, models: Models) -> Comparison:
    """The comparison of two analysed studies. It refuses two that cannot be compared at all."""
    check_studies(prior.study, current.study)
    first, second = (BodyShape(one.organs, one.study.pet, one.labels) for one in (prior, current))
    return compare_timepoints(
        Timepoint.of(prior),
        Timepoint.of(current),
        register(first, second),
        check_same_patient(first, second, models),
    )


def compare_timepoints(
    prior: Timepoint,
    current: Timepoint,
    registration: Registration,
    same_patient: SamePatient,
    corrections: Corrections = MappingProxyType({}),
) -> Comparison:
    """The comparison of two registered studies. It is quick, to follow each step of a review."""
    then, now = prior.result, current.result
    scales = sul_scales(then, now)
    method = None if _outlines(then) == _outlines(now) else Delineation.PERCENT_41
    tracks = Tracks.of(
        Viewpoint.of(prior, registration.to_current, scales[0] if scales else 1, method),
        Viewpoint.of(current, registration.to_prior, scales[1] if scales else 1, method),
        corrections,
    )
    numbers = Numbers(tracks, "SULpeak" if scales else "SUVpeak")
    (category, grounds), conditions = numbers.ruling, conditions_of(then, now)
    against = [*_unfit(then, now, registration, same_patient, conditions), *obstacles(numbers)]
    if not (prior.is_fdg and current.is_fdg):
        against.insert(0, Reason.NOT_FDG.stated())
    middle_mm = np.mean(prior.pet.grid.bounds_mm, axis=0)
    return Comparison(
        response=category if category and not against else "undetermined",
        category=category,
        category_with_foci=numbers.category_with_foci,
        reasons=tuple(against or grounds),
        grounds=tuple(grounds),
        same_patient=same_patient,
        registration=registration.fit,
        shift_mm=tuple((registration.to_current(middle_mm) - middle_mm).round(1)),
        conditions=conditions,
        quantity=numbers.quantity,
        target=numbers.target,
        volume_ml=numbers.totals[0],
        tlg_g=numbers.totals[1],
        pairs=tuple(tracks.pairs),
        new=tuple(tracks.new),
        resolved=tuple(tracks.resolved),
        prior_only=tuple(tracks.prior_only),
        current_only=tuple(tracks.current_only),
        notes=(
            *([] if against else uncounted(numbers)),
            *unoutlined(numbers),
            *_notes(then, now, same_patient, conditions),
        ),
        interval_days=interval_days(then.study, now.study),
        prior=_examination(then),
        current=_examination(now),
    )


def _unfit(
    prior: Result,
    current: Result,
    registration: Registration,
    same_patient: SamePatient,
    conditions: Sequence[Criterion],
) -> Iterator[Statement]:
    if same_patient.verdict == "mismatch":
        yield Reason.OTHER_PATIENT.stated(why=same_patient.reason)
    if are_two_patients(prior.study, current.study):
        yield Reason.OTHER_ID.stated()
    if difference := record_conflict(prior.study, current.study):
        yield Reason.OTHER_RECORD.stated(difference=difference)
    if heights := unlike_heights(prior, current):
        yield Reason.OTHER_HEIGHT.stated(prior=heights[0], current=heights[1])
    if registration.fit.trust == "poor":
        yield Reason.POOR_REGISTRATION.stated()
    for one in conditions:
        if one.is_met is False:
            values = ", then ".join(filter(None, (one.prior, one.current)))
            yield Reason.NOT_COMPARABLE.stated(
                condition=one.code, label=one.label, values=values, rule=one.rule
            )


def _notes(
    prior: Result, current: Result, same_patient: SamePatient, conditions: Sequence[Criterion]
) -> Iterator[Statement]:
    if same_patient.verdict == "undetermined":
        yield Reason.UNCONFIRMED_PATIENT.stated(why=same_patient.reason)
    if bear_two_names(prior.study, current.study):
        yield Reason.OTHER_NAME.stated()
    if not sul_scales(prior, current):
        yield Reason.BY_SUV.stated()
    if unchecked := [one.label.lower() for one in conditions if one.is_met is None]:
        yield Reason.UNCHECKED.stated(conditions=", ".join(unchecked))
    if not interval_days(prior.study, current.study):
        yield Reason.UNDATED.stated()
    if _outlines(prior) != _outlines(current):
        yield Reason.OTHER_OUTLINES.stated(prior=_outlines(prior), current=_outlines(current))
    if prior.is_of_lungs_only and prior.is_searched:
        yield Reason.PRIOR_OF_LUNGS_ONLY.stated()


def _outlines(result: Result) -> str:
    """Who or what drew them. Volumes of two kinds differ even where the disease does not."""
    settings = result.settings
    is_imported = settings.delineation == Delineation.NETWORK and not settings.is_edited
    return (is_imported and result.lesion_model) or settings.delineation_label


def _examination(result: Result) -> Examination:
    return Examination(
        study=result.study,
        references=result.references,
        sul_per_suv=result.suv.sul_per_suv,
        delineation=_outlines(result),
        alerts=result.alerts,
        repairs=result.repairs,
        versions=result.versions,
    )
