"""The waterfall of one prediction, and the error and bias of each period."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from linmod.evaluation.evaluation import Evaluation
from linmod.render.figures import Plots
from linmod.render.plots import BLUE, GREY, ORANGE, new_axes, short_label, with_fonts
from linmod.render.use_view import in_units, steps

if TYPE_CHECKING:
    from linmod.in_use.explanation import Explanation

_MOST_TICKS = 12
CAPTIONS = {
    "error_by": ("Error", "How far off the predictions were in each group of test rows."),
    "bias_by": ("Bias", "Above the dashed line, the predictions were too high on average."),
}


def waterfall(result: Explanation) -> Figure:
    found = steps(result)
    title = f"Probability of {result.response}" if result._probability else result.response
    figure, axes = new_axes(title, "", 1.6 + 0.36 * len(found))
    figure.set_figwidth(7.5)
    ends = [result.start, *(step.end for step in found)]
    for at, step in enumerate(found, 1):
        colour = BLUE if step.end >= step.start else ORANGE
        axes.barh(at, step.end - step.start, 0.6, step.start, color=colour)
    for at, end in enumerate(ends):
        axes.plot([end, end], [at, at + 1], color=GREY, linewidth=0.8, zorder=0)
    axes.plot([result.start, result.prediction], [0, len(ends)], "o", color="black")
    odds = " odds" * result._probability
    texts = [(result.start, in_units(result, result.start))]
    texts += [(max(step.start, step.end), step.size + odds) for step in found]
    texts += [(result.prediction, in_units(result, result.prediction))]
    for at, (x, text) in enumerate(texts):
        axes.annotate(text, (x, at), (7, 0), textcoords="offset points", va="center", fontsize=9)
    labels = ["Baseline", *(short_label(step.label, 44) for step in found), "Prediction"]
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    room = float(np.ptp(ends)) or abs(result.start) or 1.0
    axes.set_xlim(min(ends) - 0.05 * room, max(ends) + 0.22 * room)
    axes.xaxis.set_major_formatter(
        PercentFormatter(1) if result._probability else FuncFormatter(lambda x, _: f"{x:,.10g}")
    )
    return with_fonts({"": figure})[""]


def by_segment(result: Evaluation) -> Plots:
    """Each plot takes the first of its figures that every segment has."""
    choices = {
        "error_by": {"log_loss": "Log loss", "mape": "MAPE", "rmse": f"RMSE of {result.response}"},
        "bias_by": {"relative_bias": "Bias", "bias": f"Bias of {result.response}"},
    }
    made, segments = {}, result.segments
    for name, fields in choices.items() if segments else ():
        field = next(f for f in fields if not any(math.isnan(getattr(s, f)) for s in segments))
        made[name], axes = new_axes(str(result.by), fields[field])
        style = ("-o" if len(segments) < 50 else "-") if result._by_time else "o"
        axes.plot([getattr(one, field) for one in segments], style, color=BLUE, markersize=4)
        axes.axhline(0, color=GREY, linewidth=0.8, linestyle="--" if name == "bias_by" else "")
        ticks = range(0, len(segments), math.ceil(len(segments) / _MOST_TICKS))
        labels = [short_label(segments[at].segment, 16) for at in ticks]
        slanted: dict[str, Any] = (
            {"rotation": 45, "ha": "right"} if sum(map(len, labels)) > 36 else {}
        )
        axes.set_xticks(ticks, labels, parse_math=False, **slanted)
        if field in ("mape", "relative_bias"):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    return Plots(with_fonts(made))
