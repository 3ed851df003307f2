"""The identity check in words."""

from dataclasses import dataclass

from photopeak.identity import Check, Identity, RangeCheck

ALERT = "Please check this patient's identity and record"


@dataclass(frozen=True)
class CheckRow:
    name: str
    recorded: str
    estimate: str
    check: Check


def identity_rows(identity: Identity) -> list[CheckRow]:
    sex = identity.sex
    estimate = f"{sex.estimate}, probability {sex.probability}" if sex.estimate else "–"
    ratio = identity.suv_scale.ratio
    scale = "" if ratio is None else f"{ratio:.2g} times the usual"
    return [
        CheckRow("Sex", sex.recorded or "–", estimate, sex),
        _range_row("Age", identity.age, "years"),
        _range_row("Weight", identity.weight, "kg"),
        CheckRow("SUV scale", "", scale, identity.suv_scale),
        CheckRow("PET and CT headers", "", "", identity.headers),
    ]


def identity_text(identity: Identity) -> list[str]:
    lines = [f"Identity: {identity.verdict}." + (f" {ALERT}." if identity.alerts else "")]
    for row in identity_rows(identity):
        values = f" Recorded {row.recorded}; estimated {row.estimate}." if row.recorded else ""
        if row.estimate and not (row.recorded or row.check.verdict == "mismatch"):
            values = f" Liver and blood pool: {row.estimate}."
        lines.append(f"  {row.name}: {row.check.verdict}.{values} {row.check.reason}".rstrip())
    return lines


def _range_row(name: str, check: RangeCheck, unit: str) -> CheckRow:
    recorded = "–" if check.recorded is None else f"{check.recorded:g} {unit}"
    if check.interval is None:
        return CheckRow(name, recorded, "–", check)
    return CheckRow(name, recorded, f"{check.estimate:.0f} {unit} ({check.interval_text})", check)
