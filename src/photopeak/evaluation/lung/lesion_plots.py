"""The FROC curves, and TLG against its reference."""

import numpy as np

from photopeak.evaluation.lung.lesion_figures import MethodFigures
from photopeak.reporting.document import Picture
from photopeak.reporting.plots import new_axes, picture_of
from photopeak.stats.agreement import BlandAltman


def froc_plot(methods: dict[str, MethodFigures]) -> list[Picture]:
    if not next(iter(methods.values())).lesions:
        return []
    axes = new_axes("False marks a study", "Sensitivity", (5.6, 3.8))
    for name, figures in methods.items():
        axes.step(*figures.froc(), ".-", where="post", markevery=[-1], clip_on=False, label=name)
    axes.set_xscale("symlog", linthresh=0.1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlim=(0, max(1, axes.get_xlim()[1])), ylim=(0, 1))
    axes.legend(loc="lower right", frameon=False)
    return [picture_of(axes, "FROC. A dot is where a method has no more marks.")]


def tlg_plots(figures: MethodFigures) -> list[Picture]:
    if not figures.lesions:
        return []
    true, found = np.transpose([(one.tlg_g, one.found_tlg_g) for _, one in figures.lesions])
    scatter = new_axes("Reference TLG, g", "TLG found, g")
    ends = (0, 1.3 * max(true.max(), found.max(), 1))
    scatter.plot(ends, ends, color="0.7", linewidth=1)
    scatter.plot(true, found, ".", clip_on=False)
    scatter.set(xscale="symlog", yscale="symlog", xlim=ends, ylim=ends)
    differences = new_axes("Mean of the two, g", "Found minus reference, g")
    differences.plot((true + found) / 2, found - true, ".")
    for level, style in zip(vars(BlandAltman.of(found, true)).values(), "-::", strict=True):
        differences.axhline(level, color="0.4", linestyle=style, linewidth=1)
    return [
        picture_of(scatter, "Each lesion's TLG"),
        picture_of(differences, "Bland–Altman: the bias, and the 95% limits of agreement"),
    ]
