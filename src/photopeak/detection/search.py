"""From a study and its anatomy to the outlines of its findings, and what was dismissed."""

from dataclasses import dataclass

import numpy as np

from photopeak.anatomy import is_lung
from photopeak.detection.body import BodyMap
from photopeak.detection.candidates import Candidates
from photopeak.detection.decision import Decider
from photopeak.detection.lesion_network import MarkSettings, Tumour
from photopeak.detection.listing import Given, Listing, Outlined
from photopeak.detection.mip_network import read_mip
from photopeak.detection.patterns import pattern_cautions
from photopeak.detection.table import DecisionTable
from photopeak.findings import Caution, Dismissed, Statement
from photopeak.imaging import Study, Volume, frontal_mip
from photopeak.models import Models
from photopeak.quantify import Uptake

MOST_FOCI = 1000


@dataclass(frozen=True, eq=False)
class Search:
    """What was found, before it is numbered and measured."""

    pet: Uptake
    """The whole upright PET."""
    body: BodyMap
    tumour: Tumour | None
    """None where the Detection CNN had no lungs to look at."""
    listed: list[Outlined]
    """Lesions first, and each kind by falling TLG."""
    dismissed: list[Dismissed]
    cautions: list[Statement]
    """On the whole pattern of uptake."""


def find_tumour(study: Study, ct: Volume, organs: Volume, models: Models) -> Tumour | None:
    """The Detection CNN's reading. `ct` and the six `Organ` labels are on the working grid."""
    model = models.load("lesions")
    can_look = is_lung(organs.array).any() or model.settings(MarkSettings).anywhere
    return Tumour.of(study, ct, organs, model) if can_look else None


def mark_mip(pet: Volume, models: Models) -> Volume:
    """The MIP network's marks, as a mask of the frontal MIP. A site may do without it."""
    mip = frontal_mip(pet)
    if not models.has("triage"):
        return Volume(np.zeros(mip.grid.shape, bool), mip.grid)
    return Volume(read_mip(mip, models.load("triage")).marked[:, None], mip.grid)


def search_body(
    study: Study,
    body: BodyMap,
    tumour: Tumour | None,
    mip_marks: Volume,
    table: DecisionTable,
    min_volume_ml: float,
    given: Given | None = None,
) -> Search:
    """Every candidate, decided. Outlines that are given replace the lesions."""
    pet = Uptake.upright(study.pet)
    candidates = Candidates.of(body, tumour, mip_marks)
    listing = Listing(pet, body, given)
    listing.decide(
        candidates, Decider(table, tumour.settings if tumour else MarkSettings(), min_volume_ml)
    )
    listed = sorted(listing.listed, key=lambda one: (bool(one.doubt), -one.avid.of(pet.suv).sum()))
    dismissed = listing.dismissed(study.pet_slices)
    cautions = pattern_cautions(body, candidates.hills, dismissed, table)
    most = min(MOST_FOCI + sum(not one.doubt for one in listed), len(listed))
    if count := len(listed) - most + candidates.unexamined:
        cautions.append(Caution.TOO_MANY.stated(count=most + count, listed=most))
    return Search(pet, body, tumour, listed[:most], dismissed, cautions)
