"""Which tracer a series says it has."""

import math
import re
from contextlib import suppress

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.header import tag_name
from photopeak.imaging.suv.inputs import HALF_LIVES_S, Inputs
from photopeak.imaging.suv.vendors import GE_TRACER

_FDG = re.compile(r"fdg|de[s]?ox[yi].{0,4}glu[ck]os|^(C-B1031|35321007|Y-X1743)$", re.IGNORECASE)
_OTHER = re.compile(
    r"psma|dcfpyl|dota|dopa|cholin|fapi|fluciclovin|axumin|fluoride|florbeta|flutemet|fmiso"
    r"|\b(naf|flt|fet|fes)\b",
    re.IGNORECASE,
)
# What scanners write when nobody named the tracer.
_SAYS_NOTHING = re.compile(r"(18|f|fluor|fluorine|solution|unknown|other|none|n/?a|[\W_])*", re.I)
_F18_HALF_LIFE_S = (6400, 6800)


class OtherTracerError(RefusalError):
    """Nothing is wrong with the study, but lesion detection does not apply to it."""


def tracer_names(inputs: Inputs) -> list[str]:
    """What the user, or else the header, calls the tracer."""
    if inputs.options.tracer:
        return [inputs.options.tracer]
    names = [inputs.doses[0].label("Radiopharmaceutical"), _code(inputs, "CodeMeaning")]
    for candidates in (names, [GE_TRACER.text(inputs.frames[0])]):
        if telling := [name for name in candidates if not _SAYS_NOTHING.fullmatch(name)]:
            return telling
    return list(filter(_FDG.search, [_code(inputs, "CodeValue")]))


def names_fdg(name: str) -> bool:
    return bool(_FDG.search(name))


def check_is_fdg(inputs: Inputs) -> list[str]:
    """A note if the tracer is not recorded. Refuses any tracer but FDG."""
    names, half_life_s = tracer_names(inputs), inputs.known("half_life_s")
    remedy = "Lesion detection is for FDG only, though SUV can be had for any tracer."
    described = [inputs.frames[0].label(f"{level}Description") for level in ("Series", "Study")]
    others = [text for text in names or described if _OTHER.search(text) and not _FDG.search(text)]
    codes = [] if inputs.options.tracer else [_code(inputs, "CodeValue")]
    if names and not any(map(_FDG.search, names + codes)):
        others = names
    if others:
        raise OtherTracerError(
            f'The tracer is not FDG, going by "{others[0]}".',
            f"{remedy} If it is FDG after all, give FDG as {{field}}.",
            "not_applicable",
            "tracer",
        )
    if half_life_s and not _F18_HALF_LIFE_S[0] <= half_life_s <= _F18_HALF_LIFE_S[1]:
        is_supplied = inputs.options.half_life_s is not None
        source = "The half-life supplied" if is_supplied else tag_name("RadionuclideHalfLife")
        cause = f"{source} is {half_life_s:g} s, which is not fluorine-18's."
        advice = f"{remedy} If it is FDG after all, give {HALF_LIVES_S['F-18']:g} as {{field}}."
        if names:  # Beside FDG's name, the half-life is more likely the mistake.
            raise RefusalError(cause, advice, "conflict", "half_life_s")
        raise OtherTracerError(cause, advice, "not_applicable", "half_life_s")
    return [] if names else ["The tracer is not recorded. It was taken to be FDG."]


def is_fdg(inputs: Inputs) -> bool:
    try:
        check_is_fdg(inputs)
    except RefusalError:
        return False
    return True


def nuclide_notes(inputs: Inputs) -> list[str]:
    """A note if the half-life used is not that of the nuclide that the header names."""
    name, used = _code(inputs, "CodeMeaning", "Radionuclide"), inputs.used.get("Half-life")
    numbers, letters = re.findall(r"\d+", name), re.sub("[^a-z]", "", name.lower())
    for nuclide, half_life_s in HALF_LIVES_S.items():
        symbol, mass_number = nuclide.lower().split("-")
        # Germanium-68, in phantoms, has gallium-68's number and initial.
        is_named = numbers == [mass_number] and letters[:1] == symbol[0] and letters[:2] != "ge"
        if is_named and used and not math.isclose(float(used.value), half_life_s, rel_tol=0.05):
            return [
                f"The header names {nuclide}, whose half-life is {half_life_s:g} s, "
                f"but SUV rests on {used.shown}."
            ]
    return []


def _code(inputs: Inputs, part: str, of: str = "Radiopharmaceutical") -> str:
    with suppress(RefusalError):
        return inputs.doses[0].first_item(f"{of}CodeSequence").text(part)
    return ""
