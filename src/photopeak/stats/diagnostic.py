"""Diagnostic accuracy from a 2×2 table."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from photopeak.stats.intervals import Estimate, ratio_of_proportions, wilson


@dataclass(frozen=True)
class Confusion:
    true_positives: int
    false_positives: int
    true_negatives: int
    false_negatives: int

    @classmethod
    def of(cls, truth: Iterable[object], called: Iterable[object]) -> "Confusion":
        pairs = Counter(zip(map(bool, truth), map(bool, called), strict=True))
        return cls(pairs[True, True], pairs[False, True], pairs[False, False], pairs[True, False])

    def proportions(self) -> dict[str, tuple[int, int]]:
        """Each measure as (count, total)."""
        tp, fp = self.true_positives, self.false_positives
        tn, fn = self.true_negatives, self.false_negatives
        total = tp + fp + tn + fn
        return {
            "sensitivity": (tp, tp + fn),
            "specificity": (tn, tn + fp),
            "false_positive_rate": (fp, tn + fp),
            "false_negative_rate": (fn, tp + fn),
            "prevalence": (tp + fn, total),
            "positive_predictive_value": (tp, tp + fp),
            "false_discovery_rate": (fp, tp + fp),
            "negative_predictive_value": (tn, tn + fn),
            "false_omission_rate": (fn, tn + fn),
            "test_positive_rate": (tp + fp, total),
            "test_negative_rate": (tn + fn, total),
            "accuracy": (tp + tn, total),
        }

    def measures(
        self, interval: Callable[[int, int], Estimate | None] = wilson
    ) -> dict[str, Estimate | None]:
        """The proportions and both likelihood ratios, for independent cases."""
        shares = self.proportions()
        return {name: interval(*share) for name, share in shares.items()} | {
            name: ratio_of_proportions(shares[top], shares[bottom])
            for name, (top, bottom) in LIKELIHOOD_RATIOS.items()
        }


LIKELIHOOD_RATIOS = {
    "positive_likelihood_ratio": ("sensitivity", "false_positive_rate"),
    "negative_likelihood_ratio": ("false_negative_rate", "specificity"),
}
