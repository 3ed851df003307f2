"""When the tracer was injected."""

import re
from datetime import datetime, time, timedelta

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.header import agreed_text, tag_name
from photopeak.imaging.suv.clock import read_moment, read_time
from photopeak.imaging.suv.inputs import Inputs
from photopeak.imaging.suv.reference_time import local_offset

_MOMENT_TAG, _CLOCK_TAG = "RadiopharmaceuticalStartDateTime", "RadiopharmaceuticalStartTime"
_HOUR = timedelta(hours=1)
_LONGEST_DATELESS_HALF_LIFE_S = 11.5 * 3600
_SUPPLY = "Supply it with --injection-time, as 09:30 or 2026-03-14T09:30."


def injection_time(inputs: Inputs, reference: datetime, half_life_s: float) -> datetime:
    if inputs.options.injection_time is None:
        stated, source = _from_header(inputs)
    else:
        stated, source = _from_option(inputs.options.injection_time), "--injection-time"
        inputs.repairs.append(f"Injection time set to {inputs.options.injection_time}.")
    is_long_lived = half_life_s > _LONGEST_DATELESS_HALF_LIFE_S
    if isinstance(stated, datetime) and (
        is_long_lived
        or inputs.options.injection_time
        or -3600 <= (reference - stated).total_seconds() <= 2 * half_life_s
    ):
        moment = stated
    elif is_long_lived:
        raise RefusalError(
            f"{source} gives no date, and with this half-life the day cannot be inferred.", _SUPPLY
        )
    else:
        clock = stated.time() if isinstance(stated, datetime) else stated
        moment = datetime.combine(reference.date(), clock)
        if moment > reference + _HOUR:
            moment -= timedelta(days=1)
        if isinstance(stated, datetime) and moment != stated:
            inputs.repairs.append(
                f"The date in {source} does not fit the scan; kept its clock time."
            )
    uptake_s = (reference - moment).total_seconds()
    if not 0 <= uptake_s <= 4 * half_life_s:
        raise RefusalError(
            f"By {source}, the injection at {moment:%H:%M} was {abs(uptake_s) / 60:,.0f} minutes "
            f"{'after' if uptake_s < 0 else 'before'} the scan at {reference:%H:%M}, "
            "which cannot be right.",
            _SUPPLY,
        )
    inputs.record("Injection time", moment.isoformat(" ", "seconds"), source)
    return moment


def _from_option(text: str) -> datetime | time:
    text = text.strip()
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d[T ]\d\d:.+", text):
            return datetime.fromisoformat(text).replace(tzinfo=None)
        if re.fullmatch(r"\d?\d:\d\d(:\d\d)?|\d{4}|\d{6}", text):
            return time.fromisoformat("0" + text if text[1] == ":" else text)
    except ValueError:
        pass
    raise RefusalError(f"--injection-time {text!r} is not a time.", _SUPPLY)


def _from_header(inputs: Inputs) -> tuple[datetime | time, str]:
    moment = clock = None
    try:
        if agreed_text(inputs.doses, _MOMENT_TAG):
            dose = next(dose for dose in inputs.doses if dose.text(_MOMENT_TAG))
            moment = read_moment(dose, _MOMENT_TAG, local_offset(inputs))
        if agreed_text(inputs.doses, _CLOCK_TAG):
            clock = read_time(next(d for d in inputs.doses if d.text(_CLOCK_TAG)), _CLOCK_TAG)
    except RefusalError as refusal:
        raise RefusalError(refusal.cause, _SUPPLY) from None
    # Beside a clock time, midnight exactly is what an anonymiser left of the other tag.
    if moment is not None and (clock is None or moment.time() != time()):
        if clock is not None and f"{clock:%H:%M}" != f"{moment:%H:%M}":
            inputs.notes.append(
                f"The header gives two injection times: {moment:%H:%M}, which was used, "
                f"and {clock:%H:%M} in {tag_name(_CLOCK_TAG)}."
            )
        return moment, tag_name(_MOMENT_TAG)
    if clock is None:
        raise RefusalError(
            f"The injection time, {tag_name(_CLOCK_TAG)}, is missing, and SUV needs it.", _SUPPLY
        )
    return clock, tag_name(_CLOCK_TAG)
