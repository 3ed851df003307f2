"""A table of parathyroid patients: scored and validated, or learned from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from photopeak.errors import RefusalError
from photopeak.parathyroid.cohort.reading import read_cohort
from photopeak.parathyroid.cohort.records import Cohort
from photopeak.parathyroid.cohort.scores import score_cohort
from photopeak.parathyroid.scoring import Score
from photopeak.reporting.parathyroid.cohort import overview, what_was_not_read, write_scores
from photopeak.reporting.parathyroid.drawing import tree_svg
from photopeak.tables import write_table
from photopeak.workflow.parathyroid import RuleSource, rule_from
from photopeak.workflow.parathyroid_outputs import check_replaceable, staged_outputs

if TYPE_CHECKING:
    from photopeak.parathyroid.cohort.validation import Validation
    from photopeak.parathyroid.learning.experiment import Learning


@dataclass(frozen=True)
class ScoredCohort:
    cohort: Cohort
    scores: Sequence[Score]
    validation: "Validation | None"


@dataclass(frozen=True)
class LearnedRule:
    cohort: Cohort
    learning: "Learning"


def score_parathyroid_cohort(
    table: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    tree: RuleSource = None,
    calcium_unit: str = "",
    pth_unit: str = "",
    interval: str = "wilson",
) -> ScoredCohort:
    """It validates too, where the table has pathology. Without `out`, nothing is written."""
    if interval not in ("wilson", "wald"):
        raise RefusalError(f"{interval!r} is no kind of interval.", "Give wilson or wald.")
    table, rule, validation = Path(table), rule_from(tree), None
    check_replaceable(out, "cohort", table)
    cohort = read_cohort(table, calcium_unit, pth_unit)
    scores = score_cohort(cohort, rule)
    if cohort.truth:
        from photopeak.parathyroid.cohort.validation import validate

        validation = validate(cohort, rule, interval)
    if out is not None:
        sections = [overview(rule.name, cohort, scores), *what_was_not_read(cohort)]
        figures = None
        if validation:
            from photopeak.reporting.parathyroid.statistics import validation_sections

            sections += validation_sections(validation, cohort)
            figures = asdict(replace(validation, curves={}))
            del figures["curves"]
        summary = {"rule": rule.name, "validation": figures}
        with staged_outputs(Path(out), "cohort", table, cohort, summary, sections) as stage:
            write_scores(stage / "scores.csv", cohort, scores)
    return ScoredCohort(cohort, scores, validation)


def learn_parathyroid_tree(
    table: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    split: str = "random",
    held_out: float = 0.2,
    seed: int = 0,
    complex_signature: bool = False,
    calcium_unit: str = "",
    pth_unit: str = "",
) -> LearnedRule:
    """`held_out` is the share of patients kept for the test. Without `out`, nothing is written."""
    if split not in ("random", "chronological"):
        raise RefusalError(f"{split!r} is no kind of split.", "Give random or chronological.")
    if not 0.05 <= held_out <= 0.5 or not 0 <= seed < 2**32:
        raise RefusalError(
            "The held-out share or the seed is out of range.",
            "Give a share from 0.05 to 0.5, and a seed from 0 to 4294967295.",
        )
    table = Path(table)
    check_replaceable(out, "learning", table)
    cohort = read_cohort(table, calcium_unit, pth_unit, split != "random", complex_signature)
    from photopeak.parathyroid.learning.experiment import learn_rule

    learning = learn_rule(cohort, held_out, seed)
    if out is not None:
        from photopeak.reporting.parathyroid.statistics import learning_sections

        sections = learning_sections(learning) + what_was_not_read(cohort)
        summary = {k: v for k, v in asdict(learning).items() if k not in ("rule", "curves")}
        with staged_outputs(Path(out), "learning", table, cohort, summary, sections) as stage:
            (stage / "tree.json").write_text(learning.rule.as_json(), "utf-8")
            drawing = tree_svg(learning.rule.trees[learning.scan_set].root)
            (stage / "tree.svg").write_text(drawing, "utf-8")
            header = ("variable", "importance")
            write_table(stage / "importances.csv", header, learning.importances.items())
    return LearnedRule(cohort, learning)
