"""Which tracer a series says it has."""

import re

from photopeak.errors import RefusalError
from photopeak.imaging.suv.inputs import Inputs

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
    if inputs.options.tracer:
        return [inputs.options.tracer]
    dose = inputs.doses[0]
    code = dose.first_item("RadiopharmaceuticalCodeSequence")
    names = [dose.text("Radiopharmaceutical"), code.text("CodeMeaning")]
    names = [name for name in names if not _SAYS_NOTHING.fullmatch(name)]
    return names or list(filter(_FDG.search, [code.text("CodeValue")]))


def check_is_fdg(inputs: Inputs) -> list[str]:
    """Refuse any other tracer, and return a note if the tracer is not recorded."""
    names = tracer_names(inputs)
    half_life_s = inputs.options.half_life_s or inputs.recorded("half_life_s")
    code = inputs.doses[0].first_item("RadiopharmaceuticalCodeSequence").text("CodeValue")
    remedy = "Lesion detection is for FDG only; `photopeak suv` serves any tracer."
    described = [inputs.frames[0].text(f"{level}Description") for level in ("Series", "Study")]
    others = [text for text in names or described if _OTHER.search(text) and not _FDG.search(text)]
    if names and not any(map(_FDG.search, names if inputs.options.tracer else [*names, code])):
        others = names
    if others:
        raise OtherTracerError(
            f'The tracer is not FDG, going by "{others[0]}".',
            f"{remedy} If the header is wrong, give --tracer FDG.",
        )
    if half_life_s and not _F18_HALF_LIFE_S[0] < half_life_s < _F18_HALF_LIFE_S[1]:
        # Beside FDG's name, the half-life is more likely the mistake.
        raise (RefusalError if names else OtherTracerError)(
            f"RadionuclideHalfLife (0018,1075) is {half_life_s:g} s, which is not fluorine-18's.",
            f"{remedy} If the header is wrong, give --half-life.",
        )
    return [] if names else ["The tracer is not recorded. It was taken to be FDG."]
