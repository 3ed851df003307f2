"""`photopeak evaluate same-patient`: the check and the registration, on patients scanned twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from photopeak.anatomy import Structure, is_lung
from photopeak.cohorts import Progress, Repeat, RepeatCohort, strangers
from photopeak.errors import RefusalError
from photopeak.evaluation.figures import Figure, estimate, keyed, median, share, summary
from photopeak.evaluation.outputs import write_evaluation
from photopeak.follow_up import (
    SAME_PATIENT,
    BodyShape,
    Differences,
    SamePatient,
    differences_between,
    judge_same_patient,
    register,
)
from photopeak.imaging import Array
from photopeak.models import Models
from photopeak.pages import Section, Table
from photopeak.simulation import CHEST_DISEASES, with_chest_disease
from photopeak.stats import auc, dice

_FALSE_ALERTS = 0.02
_ORGANS: dict[str, Callable[[Array], Array]] = {
    "lungs": is_lung,
    "liver": lambda labels: np.asarray(labels == Structure.LIVER),
}
_COLUMNS = (
    "patient",
    "against",
    "added_disease",
    "region",
    "score",
    "limit",
    "verdict",
    "chest_score",
    "chest_verdict",
)


@dataclass(frozen=True)
class _Trial:
    patient: str
    against: str
    disease: str
    whole: SamePatient
    chest: SamePatient

    @property
    def is_swap(self) -> bool:
        return self.patient != self.against


def evaluate_same_patient(
    cohort: RepeatCohort, out: Path, models: Models, progress: Progress = lambda _stage: None
) -> list[Figure]:
    """The figures that exist, once the report is written."""
    pairs, card = cohort.pairs, models.card(SAME_PATIENT)
    trials = _trials(pairs, models, progress)
    unaltered = [one for one in trials if not one.disease]
    groups = {
        "check": ("With all that both scans show", _of_check(unaltered, lambda one: one.whole)),
        "chest_alone": (
            "With the lungs and heart alone",
            _of_check(unaltered, lambda one: one.chest),
        ),
        "added_disease": ("With simulated disease in the second scan", _of_disease(trials)),
        "registration": ("Registration", _of_registration(pairs, progress)),
    }
    trained_on = sum(pair.fingerprint in card.folds for pair in pairs)
    copies = sum(pair.is_copy for pair in pairs)
    about = [
        f"Model {card.version}, on {len(pairs)} patients. Brackets hold 95% intervals.",
        f"{len(pairs) - copies} were scanned twice, and {copies} are set against a simulated copy "
        "with another posture and breath, and more noise. Swaps are always between real scans.",
        f"It was trained on {trained_on} of them. Any such patient is judged only by the member "
        "that was fitted and calibrated without them, and swapped only with others of that fold.",
        "Dice is that of the labels which guided the registration, so it shows that they were "
        "brought together, and not that every point within them was.",
    ]
    left_out = [Table("Left out", ("Scan", "Why"), cohort.left_out)] if cohort.left_out else []
    sections, metrics, figures = [Section("The cohort", about, left_out)], {}, []
    for key, (title, group) in groups.items():
        found = [figure for figure in group if figure.estimate]
        if found:
            table = Table("", ("", "Figure"), [(one.name, one.shown) for one in found])
            sections.append(Section(title, [], [table]))
        metrics[key] = keyed(found)
        figures += [replace(one, name=f"{title}. {one.name}") for one in found]
    counts = {
        "patients": len(pairs),
        "copies": copies,
        "patients_trained_on": trained_on,
        "studies_left_out": len(cohort.left_out),
        "versions": {
            task: models.card(task).version for task in (SAME_PATIENT, "organs", "anatomy")
        },
    }
    tables = {"predictions.csv": (_COLUMNS, map(_row, trials))}
    write_evaluation(
        out, SAME_PATIENT, "The same-patient check", sections, tables, counts | metrics
    )
    return figures


def _trials(pairs: Sequence[Repeat], models: Models, progress: Progress) -> list[_Trial]:
    model, rng = models.load(SAME_PATIENT), np.random.default_rng(1)
    members = [model.card.folds.get(pair.fingerprint, 0) for pair in pairs]

    def trial(own: int, other: int, differences: Differences, disease: str = "") -> _Trial:
        whole, chest = (
            judge_same_patient(one, model, members[own])
            for one in (differences, differences.within("chest"))
        )
        return _Trial(pairs[own].id, pairs[other].id, disease, whole, chest)

    trials = []
    for index, pair in enumerate(pairs):
        progress(f"Comparing patient {index + 1} of {len(pairs)}")
        disease = str(rng.choice(CHEST_DISEASES))
        diseased = BodyShape(with_chest_disease(pair.organs[1], disease, rng))
        altered = differences_between(pair.shapes[0].on_ct, diseased.on_ct)
        trials += [trial(index, index, pair.against(pair)), trial(index, index, altered, disease)]
    progress("Comparing strangers")
    swaps = strangers(pairs, members)
    return trials + [trial(own, other, pairs[own].against(pairs[other])) for own, other in swaps]


def _row(one: _Trial) -> tuple[object, ...]:
    whole = (one.whole.region, one.whole.score, one.whole.limit, one.whole.verdict)
    return (one.patient, one.against, one.disease, *whole, one.chest.score, one.chest.verdict)


def _of_check(trials: Sequence[_Trial], of: Callable[[_Trial], SamePatient]) -> list[Figure]:
    """A swap that gets no score counts as missed."""
    shares = (
        ("false_alerts", "False alerts", False, "mismatch"),
        ("confirmed", "The same patient, confirmed", False, "consistent"),
        ("swaps_caught", "Swaps caught", True, "mismatch"),
        ("swaps_confirmed", "Swaps called consistent", True, "consistent"),
    )
    figures = [
        share(
            key,
            name,
            [(t.patient, of(t).verdict == verdict) for t in trials if t.is_swap == is_swap],
        )
        for key, name, is_swap, verdict in shares
    ]
    is_swap = np.array([one.is_swap for one in trials])
    scores = np.nan_to_num(np.array([of(one).score for one in trials], float), nan=-1e6)

    def caught(rows: Array) -> float:
        own, others = scores[rows][~is_swap[rows]], scores[rows][is_swap[rows]]
        if not (len(own) and len(others)):
            return np.nan
        return float(np.mean(others > np.quantile(own, 1 - _FALSE_ALERTS, method="inverted_cdf")))

    patients = [one.patient for one in trials]
    area = estimate(lambda rows: auc(is_swap[rows], scores[rows]), patients, 200)
    return [
        *figures,
        Figure(
            "swaps_caught_at_2_percent",
            "Swaps caught at 2% false alerts",
            estimate(caught, patients),
            ".1%",
        ),
        Figure("auc", "AUC", area, ".3f"),
    ]


def _of_disease(trials: Sequence[_Trial]) -> list[Figure]:
    return [
        share(
            f"false_alerts_with_{disease}",
            f"False alerts, {disease}",
            [(t.patient, t.whole.verdict == "mismatch") for t in trials if t.disease == disease],
        )
        for disease in CHEST_DISEASES
    ]


def _of_registration(pairs: Sequence[Repeat], progress: Progress) -> list[Figure]:
    """A pair that is refused has a Dice of 0."""
    overlaps: dict[str, list[tuple[str, float]]] = {name: [] for name in _ORGANS}
    trusted, errors, worst, within = [], [], [], []
    for index, pair in enumerate(pairs):
        progress(f"Registering patient {index + 1} of {len(pairs)}")
        first, second = pair.organs
        try:
            registration = register(*pair.shapes)
        except RefusalError:
            trusted.append((pair.id, False))
            for values in overlaps.values():
                values.append((pair.id, 0.0))
            continue
        trusted.append((pair.id, registration.fit.trust != "poor"))
        moved = registration.onto_prior(second, first.grid, fill=len(Structure)).array
        for name, is_organ in _ORGANS.items():
            masks = (is_organ(labels[moved < len(Structure)]) for labels in (first.array, moved))
            if np.isfinite(overlap := dice(*masks)):
                overlaps[name].append((pair.id, overlap))
        if pair.true_places_mm:
            before, after = pair.true_places_mm
            misses = np.linalg.norm(registration.to_current(before) - after, axis=1)
            errors.append((pair.id, float(np.median(misses))))
            worst.append((pair.id, float(np.quantile(misses, 0.95))))
            within.append((pair.id, float(np.mean(misses <= registration.uncertainty_mm(before)))))
    return [
        *(
            summary(f"{name}_dice", f"Dice of the {name}", values, ".3f")
            for name, values in overlaps.items()
        ),
        share("trusted", "Good or rough, and not poor", trusted),
        summary("error_mm", "A copy's median error, mm", errors, ".1f", median),
        summary("high_error_mm", "A copy's 95th percentile of error, mm", worst, ".1f", median),
        summary("within_uncertainty", "Points within their stated uncertainty", within, ".1%"),
    ]
