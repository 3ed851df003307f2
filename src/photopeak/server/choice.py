"""Which PET and CT to analyse, among all that a study has been sent."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.reading import tracer_notes
from photopeak.imaging.dicom.selection import Selection
from photopeak.imaging.dicom.series import Series
from photopeak.imaging.dicom.studies import group_studies
from photopeak.imaging.options import ReadOptions
from photopeak.imaging.suv.inputs import Inputs
from photopeak.imaging.suv.tracer import OtherTracerError, check_is_fdg
from photopeak.records import Record
from photopeak.server.fields import for_readers
from photopeak.server.settings import Analysis

_UNITS = {"weight_kg": "kg", "dose_mbq": "MBq"}


class SeriesEntry(Record):
    uid: str
    number: str
    name: str
    modality: str
    images: int
    recorded: str
    """For a PET, what its header gives as the patient, weight, dose and injection time."""
    is_used: bool
    passed_over: str


@dataclass(eq=False)
class Choice:
    """Its `entries` hold even after a refusal, which is when a reader needs them."""

    series: list[Series]
    used: list[Series] = field(default_factory=list)
    passed_over: dict[Series, str] = field(default_factory=dict)

    def make(self, options: ReadOptions, site: Analysis, last: ReadOptions | None) -> ReadOptions:
        """`options`, with the study and both series named. `last` is what was chosen before."""
        pets = [one for one in self.series if one.modality == "PT"]
        pets = [one for one in pets if options.pet_series in (one.uid, one.number)] or pets
        _check_some_may_be_fdg(pets, options)
        _check_one_study(pets)
        # A diagnostic CT may have come here first, under a study UID of its own.
        study_uid, members = max(
            group_studies(self.series).items(), key=lambda study: not set(pets).isdisjoint(study[1])
        )
        rules = {"PT": site.prefer_pet, "CT": site.prefer_ct}
        incumbents = _incumbents(pets, last) if last else []
        selection = Selection(members, options, rules, incumbents, self.passed_over)
        self.used.append(pet := selection.choose_pet())
        tracer_notes(pet, options)
        self.used.append(ct := selection.choose_ct(pet))
        return replace(options, study=study_uid, pet_series=pet.uid, ct_series=ct.uid)

    @property
    def entries(self) -> list[SeriesEntry]:
        return [
            SeriesEntry(
                uid=one.uid,
                number=one.number,
                name=one.name,
                modality=one.modality,
                images=len(one.frames),
                recorded=_recorded(one) if one.modality == "PT" else "",
                is_used=one in self.used,
                passed_over=for_readers(self.passed_over.get(one, "")),
            )
            for one in self.series
        ]


def _check_some_may_be_fdg(pets: list[Series], options: ReadOptions) -> None:
    """Before choosing, so that nobody is asked to settle a tie in another tracer's study."""
    refusals = []
    for pet in pets:
        try:
            check_is_fdg(Inputs([pet.header], options))
        except RefusalError as refusal:
            refusals.append(refusal)
    if pets and sum(isinstance(one, OtherTracerError) for one in refusals) == len(pets):
        raise refusals[0]


def _check_one_study(pets: list[Series]) -> None:
    """Or else one would be analysed, and the other passed over as a spare reconstruction."""
    if (count := len({pet.text("StudyInstanceUID") for pet in pets})) > 1:
        raise RefusalError(
            f"PET series of {count} studies were sent as one study, going by StudyInstanceUID.",
            "Find out which belongs here, and choose it in --pet-series.",
        )


def _incumbents(pets: Iterable[Series], last: ReadOptions) -> list[str]:
    """A PET that comes again with another weight or dose may be the correction, so it ties."""
    recorded = {pet.uid: _recorded(pet) for pet in pets}
    before = recorded.get(last.pet_series or "")
    rivals = [uid for uid, values in recorded.items() if values != before]
    return [*filter(None, (last.pet_series, last.ct_series)), *rivals]


def _recorded(pet: Series) -> str:
    inputs, values = Inputs([pet.header], ReadOptions()), [pet.text("PatientID")]
    values += (f"{n:g} {unit}" for name, unit in _UNITS.items() if (n := inputs.recorded(name)))
    with suppress(RefusalError):
        moment = inputs.doses[0].text("RadiopharmaceuticalStartDateTime")[8:]
        if clock := moment or inputs.doses[0].text("RadiopharmaceuticalStartTime"):
            values.append(f"injected {clock[:2]}:{clock[2:4]}")
    return ", ".join(filter(None, values))
