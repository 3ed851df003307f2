"""A study's labels, from a user's map, an imported model or the bundled networks."""

from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from photopeak.anatomy.given import given_organs, given_structures
from photopeak.anatomy.inputs import working_ct
from photopeak.anatomy.segmentation import segment_organs
from photopeak.anatomy.whole_body import OwnStructures
from photopeak.imaging import Study, Volume
from photopeak.models import Models

if TYPE_CHECKING:
    from photopeak.models import OnPatch


@dataclass(frozen=True, eq=False)
class StudyAnatomy:
    ct: Volume
    """On the working grid, as the labels are."""
    organs: Volume
    structures: Future[Volume]
    versions: dict[str, str]
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        study: Study,
        given: Volume | None,
        models: Models,
        aside: Executor,
        on_patch: "OnPatch",
    ) -> Self:
        ct, versions, notes = working_ct(study.ct), models.versions, tuple[str, ...]()
        if given:
            organs, numbering = given_organs(given, ct)
            structures = aside.submit(given_structures, given, numbering, ct, models)
            versions["organs"] = f"supplied ({numbering} labels)"
        elif model := models.imported("organs"):
            from photopeak.anatomy.imported import ImportedAnatomy

            found = ImportedAnatomy.of(model, study, ct, models, on_patch)
            organs, notes = found.organs, found.notes
            structures = aside.submit(lambda: found.structures)
        else:
            own = aside.submit(OwnStructures.of, ct, models.load("anatomy").network)
            organs = segment_organs(ct, models.load("organs").network)
            structures = aside.submit(lambda: own.result().completed(organs))
        if losses := "; ".join(models.losses):
            notes += (f"This site omits the non-commercial weights, and so {losses}.",)
        return cls(ct, organs, structures, versions, notes)
