"""Choosing a study's PET and its CT, with a reason for every series passed over."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.series import Series
from photopeak.imaging.dicom.suitability import (
    OTHER_PATIENT,
    coverage,
    ct_problem,
    has_smooth_kernel,
    is_axial,
    is_original,
    length_mm,
    pet_problem,
    slice_gap_mm,
    space_of,
    volume_problem,
    width_mm,
)
from photopeak.imaging.options import ReadOptions

_RULE_TAGS = ("SeriesDescription", "ReconstructionMethod", "ConvolutionKernel")
_OPTION = {"PT": "--pet-series", "CT": "--ct-series"}
MODALITY_NAMES = {"PT": "PET", "CT": "CT"}

Preference = tuple[Callable[[Series], float], float, str]
"""A score, how far under the best it may be, and what to say of a series that is further."""


class MissingSeriesError(RefusalError):
    """The study lacks a PET or a CT that can be used. More images may mend that."""


@dataclass(eq=False)
class Selection:
    """One study's series. Each `choose` method records why it passed over the rest."""

    series: list[Series]
    options: ReadOptions
    rules: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """A site's patterns for `PT` and `CT`, such as `*EARL*`, the most wanted first."""
    incumbents: Sequence[str] = ()
    """The UIDs of series that were used before, and keep their place against an equal."""
    passed_over: dict[Series, str] = field(default_factory=dict)

    def choose_pet(self) -> Series:
        named = self.options.pet_series
        usable = self._usable("PT", named, lambda pet: pet_problem(pet, bool(named)))
        if (patients := len({pet.text("PatientID") for pet in usable})) > 1:
            raise RefusalError(
                f"PET series of {patients} patients are filed as one study, going by PatientID.",
                "Find out which belongs here, and choose it in --pet-series.",
            )
        frames_with_ct = {space_of(one) for one in self.series if one.modality == "CT"}
        return self._best(
            usable,
            (lambda s: space_of(s) in frames_with_ct, 0, "no CT shares its frame of reference"),
            self._by_rule,
            (lambda s: length_mm(s) / max(map(length_mm, usable)), 0.35, "covers much less"),
            (is_original, 0, "derived from another series"),
        )

    def choose_ct(self, pet: Series | None) -> Series:
        usable = self._usable("CT", self.options.ct_series, lambda ct: ct_problem(ct, pet))
        wanted_mm = slice_gap_mm(pet) if pet else 3.0
        return self._best(
            usable,
            self._by_rule,
            (lambda s: coverage(s, pet or max(usable, key=length_mm)), 0.05, "covers less"),
            (is_axial, 0, "not axial"),
            (is_original, 0, "derived from another series"),
            (lambda s: min(width_mm(s), 450), 50, "has a narrower field of view"),
            (has_smooth_kernel, 0, "has a sharper kernel"),
            (lambda s: -abs(slice_gap_mm(s) - wanted_mm), 0.2, "its slices match the PET's less"),
        )

    @property
    def _by_rule(self) -> Preference:
        def score(series: Series) -> float:
            patterns = self.rules.get(series.modality, ())
            texts = [series.text(key).lower() for key in _RULE_TAGS]
            fits = (any(fnmatchcase(text, one.lower()) for text in texts) for one in patterns)
            return -next((rank for rank, fit in enumerate(fits) if fit), len(patterns))

        return score, 0, "the site's rules prefer another"

    def _usable(
        self, modality: str, wanted: str | None, problem_of: Callable[[Series], str]
    ) -> list[Series]:
        name, option = MODALITY_NAMES[modality], _OPTION[modality]
        found = [one for one in self.series if one.modality == modality]
        if not found:
            raise MissingSeriesError(
                f"The study has no {name} series.", "Give a folder that holds the whole study."
            )
        named = [one for one in found if wanted in (None, one.uid, one.number)]
        if not named:
            raise RefusalError(
                f"No {name} series has the number or UID {wanted}.",
                f"Give {option} one of: {'; '.join(one.name for one in found)}.",
            )
        for one in found:
            problem = volume_problem(one) or problem_of(one) if one in named else f"not {option}"
            if problem:
                self.passed_over[one] = problem
        usable = [one for one in named if one not in self.passed_over]
        if not usable:
            if damage := [refusal for one in named for refusal in one.damage]:
                raise damage[0]
            reasons = "; ".join(f"{one.name}: {self.passed_over[one]}" for one in named)
            # Two patients in one study is not something to wait out.
            raise (RefusalError if OTHER_PATIENT in reasons else MissingSeriesError)(
                f"The study has no usable {name} ({reasons}).",
                "Export the attenuation-corrected static PET, with the CT taken for it.",
            )
        return usable

    def _best(self, candidates: list[Series], *preferences: Preference) -> Series:
        incumbency = (lambda s: s.uid in self.incumbents, 0, "no better than the one used before")
        for score, slack, reason in (*preferences, incumbency):
            bar = max(map(score, candidates)) - slack
            self.passed_over.update({one: reason for one in candidates if score(one) < bar})
            candidates = [one for one in candidates if one not in self.passed_over]
        if len(candidates) > 1:
            modality = candidates[0].modality
            numbered = len({one.number for one in candidates} - {""}) == len(candidates)
            choices = (
                f"{_OPTION[modality]} {one.number if numbered else one.uid} for {one.name}"
                for one in candidates
            )
            raise RefusalError(
                f"{len(candidates)} {MODALITY_NAMES[modality]} series are equally suitable.",
                f"Choose one: {'; '.join(choices)}.",
            )
        if candidates[0].damage:
            raise candidates[0].damage[0]
        return candidates[0]
