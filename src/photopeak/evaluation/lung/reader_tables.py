"""The paper's two tables on several readers: who marked which lesions, and Dice for each pair."""

from collections.abc import Sequence
from math import isfinite

from photopeak.evaluation.figures import Figure, share, summary
from photopeak.evaluation.lung.lesion_scores import ScoredStudy
from photopeak.reporting.document import Section, Table


def reader_section(studies: Sequence[ScoredStudy], subject: str) -> Section | None:
    shared = [study for study in studies if len(study.readers) > 1]
    if not shared:
        return None
    about = (
        f"{len(shared)} studies have more than one reader. Here a lesion is a piece of the union "
        "of all readers' masks: the fewer who marked it, the harder it is. Dice is the mean over "
        "the studies in which either of the pair marked something."
    )
    pairs = [(figure.name, figure.shown) for figure in pair_figures(shared)]
    tables = [_agreement(shared, subject), Table("Pairwise Dice", ("Pair", "Dice"), pairs)]
    return Section("Readers", [about], tables)


def pair_figures(studies: Sequence[ScoredStudy]) -> list[Figure]:
    shared = [study for study in studies if len(study.readers) > 1]
    figures = []
    for pair in dict.fromkeys(pair for study in shared for pair in study.pair_dice):
        values = [(s.patient, s.pair_dice[pair]) for s in shared if pair in s.pair_dice]
        name = " and ".join(pair)
        figures.append(summary(name, name, [(p, dice) for p, dice in values if isfinite(dice)]))
    return figures


def _agreement(studies: Sequence[ScoredStudy], subject: str) -> Table:
    readers = list(dict.fromkeys(reader for study in studies for reader in study.readers))
    rows = []
    for count in range(max(len(study.readers) for study in studies), -1, -1):
        lesions = [(s, *one) for s in studies for one in s.marked_by if len(one[0]) == count]
        by_reader = [sum(reader in marked for _, marked, _ in lesions) for reader in readers]
        found = share("", "", [(study.patient, is_found) for study, _, is_found in lesions])
        rows.append((count, len(lesions), *by_reader, found.shown if count else len(lesions)))
    return Table("Lesion agreement", ("Readers who agree", "Lesions", *readers, subject), rows)
