"""A comparison's files, and its row in a table of many."""

from pathlib import Path

from photopeak.follow_up import Comparison, Timepoint
from photopeak.reporting.comparison.page import comparison_html

COMPARISON_OUTPUTS = ("comparison.html", "comparison.json")
_TRENDS = ("target_peak", "volume_ml", "tlg_g")
COMPARISON_COLUMNS = (
    *("interval_days", "response", "category", "category_with_foci", "reasons", "same_patient"),
    *("comparable", "quantity"),
    *(f"{name}_{part}" for name in _TRENDS for part in ("prior", "current", "percent")),
    *("paired_lesions", "new_lesions", "resolved_lesions", "new_foci", "notes"),
)


def write_comparison(
    comparison: Comparison,
    prior: Timepoint,
    current: Timepoint,
    folder: Path,
    *,
    with_links: bool = False,
) -> None:
    """Into a folder of the caller's alone. The links are to `prior/` and `current/` within it."""
    page, record = (folder / name for name in COMPARISON_OUTPUTS)
    page.write_text(comparison_html(comparison, prior, current, with_links), "utf-8")
    record.write_text(comparison.model_dump_json(indent=2) + "\n", "utf-8")


def comparison_row(comparison: Comparison) -> dict[str, object]:
    """Its cells, by `COMPARISON_COLUMNS`. What is not known is None."""
    met = {one.is_met for one in comparison.conditions}
    target = comparison.target
    trends = (target.peak, comparison.volume_ml, comparison.tlg_g) if target else (None,) * 3
    lists = (comparison.pairs, comparison.new, comparison.resolved)
    cells = (
        comparison.interval_days,
        comparison.response,
        comparison.category,
        comparison.category_with_foci,
        " ".join(one.text for one in comparison.reasons),
        comparison.same_patient.verdict,
        False if False in met else None if None in met else True,
        comparison.quantity,
        *(getattr(one, part, None) for one in trends for part in ("prior", "current", "percent")),
        *(sum(one.status == "lesion" for one in some) for some in lists),
        sum(one.status == "review" for one in comparison.new),
        " ".join(one.text for one in comparison.notes),
    )
    rounded = (round(cell, 3) if isinstance(cell, float) else cell for cell in cells)
    return dict(zip(COMPARISON_COLUMNS, rounded, strict=True))
