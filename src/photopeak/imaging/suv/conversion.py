"""Each PET slice's factor from stored values to body-weight SUV."""

from contextlib import suppress
from dataclasses import dataclass

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.assembly import rescaling
from photopeak.imaging.dicom.frames import Frame
from photopeak.imaging.dicom.header import tag_name
from photopeak.imaging.options import ReadOptions
from photopeak.imaging.study import SuvDerivation
from photopeak.imaging.suv import reference_time
from photopeak.imaging.suv.body_size import MASS_TYPES, body_surface_m2, normalising_mass_kg
from photopeak.imaging.suv.injection_time import injection_time
from photopeak.imaging.suv.inputs import Inputs
from photopeak.imaging.suv.units import (
    PHILIPS_ACTIVITY_FACTOR,
    PHILIPS_SUV_FACTOR,
    governing_mapping,
    mappings,
    units_of,
)

_AGREEMENT = 0.02
_USUAL_UPTAKE_MINUTES = (45, 90)


@dataclass(frozen=True)
class Conversion:
    scales: list[tuple[float, float]]
    """For each frame, the slope and intercept from stored values to SUV."""
    derivation: SuvDerivation
    repairs: list[str]
    notes: list[str]


def convert_to_suv(frames: list[Frame], options: ReadOptions) -> Conversion:
    inputs = Inputs(frames, options)
    units, suv_type = _agreed_units(frames)
    inputs.record("Units", f"{units} {suv_type}".strip(), tag_name("Units"))
    rescalings = [rescaling_to_units(frame) for frame in frames]
    counts_to_bq = _philips_factors(inputs, PHILIPS_ACTIVITY_FACTOR) if units == "CNTS" else None
    if units == "BQML" or counts_to_bq:
        rule = "activity in Bq/mL x weight in g / dose in Bq at the reference time"
        factors = _per_activity(inputs)
        if counts_to_bq:
            rule = f"counts x Philips activity factor, then {rule}"
            factors = [a * b for a, b in zip(factors, counts_to_bq, strict=True)]
        _compare_with_scanner(inputs, frames, rescalings, factors)
    else:
        rule, factors = _from_stored_suv(inputs, units, suv_type)
    uptake = inputs.used.get("Uptake time")
    shortest, longest = _USUAL_UPTAKE_MINUTES
    if uptake and not shortest <= float(uptake.value) <= longest:
        inputs.notes.append(
            f"The uptake time of {uptake.value:.0f} minutes is outside FDG's usual {shortest} to "
            f"{longest}, which matters when SUVs are compared."
        )
    if any(frame.text("LossyImageCompression") == "01" for frame in frames):
        inputs.notes.append("The PET has been through lossy compression, which alters SUVs.")
    if options.sex:  # Recorded even where SUV does not need it, since it can clear an alert.
        inputs.needed_sex()
    sul_per_suv = _sul_per_suv(inputs)
    derivation = SuvDerivation(
        rule=f"SUV = {rule}",
        inputs=tuple(inputs.used.values()),
        factor=factors[0] if len(set(factors)) == 1 else None,
        sul_per_suv=sul_per_suv,
        uptake_minutes=float(uptake.value) if uptake else None,
    )
    scales = [(a * f, b * f) for (a, b), f in zip(rescalings, factors, strict=True)]
    return Conversion(scales, derivation, list(dict.fromkeys(inputs.repairs)), inputs.notes)


def _agreed_units(frames: list[Frame]) -> tuple[str, str]:
    first = units_of(frames[0])
    for frame in frames:
        if units_of(frame) != first:
            raise frame.invalid("Units", f"or the SUV type differs from {frames[0].file.name}'s")
    return first


def rescaling_to_units(frame: Frame) -> tuple[float, float]:
    mapping = governing_mapping(frame)
    return (mapping.slope, mapping.intercept) if mapping else rescaling(frame)


def _philips_factors(inputs: Inputs, tag: int) -> list[float] | None:
    factors = [frame.number(tag) or 0.0 for frame in inputs.frames]
    if not any(factors):
        return None
    if min(factors) <= 0:
        raise inputs.frames[factors.index(min(factors))].invalid(tag, "is not positive")
    inputs.record("Philips scale factor", factors[0], tag_name(tag))
    return factors


def _per_activity(inputs: Inputs) -> list[float]:
    """SUV per Bq/mL."""
    undecayed = 1000 * inputs.needed("weight_kg") / (1e6 * inputs.needed("dose_mbq"))
    mode = reference_time.decay_mode(inputs)
    inputs.record("Decay correction", mode, tag_name("DecayCorrection"))
    if mode == "ADMIN":
        _record_uptake_if_known(inputs)
        return [undecayed] * len(inputs.frames)
    half_life_s = inputs.needed("half_life_s")
    if mode == "NONE":
        times = reference_time.times_of_each_slice(inputs, half_life_s)
        source = "each slice's acquisition time + mean count time; the earliest is shown"
    else:
        start, source = reference_time.start_time(inputs, half_life_s)
        times = [start] * len(inputs.frames)
    injected = injection_time(inputs, min(times), half_life_s)
    inputs.record("Reference time", min(times).isoformat(" ", "seconds"), source)
    uptakes_s = [(moment - injected).total_seconds() for moment in times]
    if max(uptakes_s) > 10 * half_life_s:
        raise inputs.frames[times.index(max(times))].invalid("AcquisitionTime", "is too late")
    inputs.record("Uptake time", min(uptakes_s) / 60, "reference time - injection time", "min")
    if min(uptakes_s) < 1:  # corrected to the injection, as Enhanced PET may be
        _record_uptake_if_known(inputs)
    return [undecayed * 2 ** (uptake_s / half_life_s) for uptake_s in uptakes_s]


def _record_uptake_if_known(inputs: Inputs) -> None:
    """SUV does not rest on it here, but a reader wants to know."""
    with suppress(RefusalError):
        if times := reference_time.acquisition_times(inputs):
            injected = injection_time(inputs, min(times), inputs.needed("half_life_s"))
            minutes = (min(times) - injected).total_seconds() / 60
            inputs.record("Uptake time", minutes, "first acquisition - injection time", "min")


def _from_stored_suv(inputs: Inputs, units: str, suv_type: str) -> tuple[str, list[float]]:
    """For pixels that the scanner has already divided by the dose."""
    if fixed := {"--dose", "--injection-time", "--half-life"} & set(inputs.options.given):
        raise RefusalError(
            f"This PET is stored as SUV already (units {units}), so {min(fixed)} cannot apply.",
            "Leave the option out, or export the series in Bq/mL.",
        )
    _record_uptake_if_known(inputs)
    scanner_weight_kg = inputs.recorded("weight_kg")
    if units == "CNTS" or (units == "GML" and suv_type in ("", "BW")):
        philips = _philips_factors(inputs, PHILIPS_SUV_FACTOR) if units == "CNTS" else None
        if units == "CNTS" and not philips:
            raise inputs.frames[0].invalid(PHILIPS_SUV_FACTOR, "is zero")
        rule = "counts x Philips SUV factor" if philips else "the stored value, which is SUVbw"
        factors = philips or [1.0] * len(inputs.frames)
        if inputs.options.weight_kg and scanner_weight_kg:
            correction = inputs.needed("weight_kg") / scanner_weight_kg
            return f"{rule}, x supplied weight / recorded weight", [f * correction for f in factors]
        if inputs.options.weight_kg:
            inputs.notes.append(
                "--weight does not change SUV: the scanner's weight is not recorded."
            )
        return rule, factors
    if units == "GML" and suv_type not in MASS_TYPES:
        raise inputs.frames[0].invalid("SUVType", f"is {suv_type}, which units of GML cannot be")
    weight_kg, height_cm = inputs.needed("weight_kg"), inputs.needed("height_cm")
    # Undoing the scanner's normalisation takes the size that the scanner was told.
    size = (scanner_weight_kg or weight_kg, inputs.recorded("height_cm") or height_cm)
    if size[1] != height_cm or (inputs.recorded_sex or inputs.sex) != inputs.sex:
        inputs.notes.append(
            "The height or sex supplied changes SUL only: the scanner used the header's."
        )
    if units == "CM2ML":
        name, divisor = "body surface area", 10 * body_surface_m2(*size)
        inputs.record("Body surface area", divisor / 10, "Du Bois", "m²")
    else:
        sex = inputs.needed_sex()
        name = f"{suv_type} mass"
        divisor = normalising_mass_kg(suv_type, *size, inputs.recorded_sex or sex)
        if divisor <= 0:
            raise RefusalError(
                f"The {name} for {size[0]:g} kg and {size[1]:g} cm is not positive.",
                "Check --weight and --height, or export the series in Bq/mL.",
            )
        inputs.record("Normalising mass", divisor, suv_type, "kg")
    return f"the stored value x weight / {name}", [weight_kg / divisor] * len(inputs.frames)


def _sul_per_suv(inputs: Inputs) -> float | None:
    if not (inputs.is_known("weight_kg") and inputs.is_known("height_cm") and inputs.sex):
        return None
    weight_kg, height_cm = inputs.needed("weight_kg"), inputs.needed("height_cm")
    return normalising_mass_kg("LBMJANMA", weight_kg, height_cm, inputs.needed_sex()) / weight_kg


def _compare_with_scanner(
    inputs: Inputs, frames: list[Frame], rescalings: list[tuple[float, float]], factors: list[float]
) -> None:
    middle = len(frames) // 2
    frame, (slope, _), factor = frames[middle], rescalings[middle], factors[middle]
    ratios = [m.slope / slope / factor for m in mappings(frame) if m.suv_type == "BW" and slope]
    if (philips := frame.number(PHILIPS_SUV_FACTOR)) and slope:
        # Philips software differs on whether its factor comes before or after the slope.
        ratios += [philips / factor, philips / slope / factor]
    if ratios and abs((closest := min(ratios, key=lambda r: abs(r - 1))) - 1) > _AGREEMENT:
        inputs.notes.append(f"The scanner's own SUV factor is {closest:.3g} times the one used.")
