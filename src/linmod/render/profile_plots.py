"""A model of `auto` in plots: its variables by importance, and the curves of the foremost."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from linmod.arrays import Floats
from linmod.estimators.parts import Profile
from linmod.estimators.response import Response
from linmod.evaluation.fit import Fit
from linmod.render.plots import BLUE, name_rows, new_axes, title_of
from linmod.render.profile_view import levels_in_order, point_text, points_of

_MOST_CURVES, _MOST_ROWS = 9, 14
_READING = "The prediction as this variable changes, with the others at their average effect."

PLOTS = {
    "variables": (
        "Variables by importance",
        "A variable counts for the variance of its own effect, and half that of its interactions.",
    ),
    **{f"curve_{rank}": (f"Curve {rank}", _READING) for rank in range(1, _MOST_CURVES + 1)},
}


def captions(fit: Fit) -> dict[str, tuple[str, str]]:
    """Each curve under the name of its variable."""
    profiles = (fit.method.profiles or ())[:_MOST_CURVES]
    return {f"curve_{rank}": (one.name, _READING) for rank, one in enumerate(profiles, 1)}


def figures(fit: Fit) -> dict[str, Figure]:
    profiles = fit.method.profiles
    if not profiles:
        return {}
    made = {"variables": _importance(profiles[:_MOST_ROWS], len(profiles))}
    for rank, profile in enumerate(profiles[:_MOST_CURVES], 1):
        draw = _levels if profile.variable in fit.design.factors else _curve
        made[f"curve_{rank}"] = draw(fit, profile)
    return made


def _importance(profiles: tuple[Profile, ...], count: int) -> Figure:
    label = "Importance" + (f" (top {len(profiles)} of {count:,})" if count > len(profiles) else "")
    figure, axes = new_axes(label, "")
    axes.barh(range(len(profiles)), [one.share for one in profiles], 0.65, color=BLUE)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    name_rows(axes, [one.name for one in profiles])
    return figure


def _curve(fit: Fit, profile: Profile) -> Figure:
    figure, axes = new_axes(profile.name, f"Predicted {title_of(fit)}")
    knots = np.array(points_of(fit, profile))
    axes.plot(*_between(knots, profile.predictions, fit.response), color=BLUE, lw=1.8)
    axes.plot(knots, profile.predictions, "o", color=BLUE, ms=3)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=bool((knots % 1 == 0).all())))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: point_text(fit, profile, x)[:10]))
    return figure


def _between(knots: Floats, predictions: Floats, response: Response) -> tuple[Floats, Floats]:
    """The pieces are straight on the model's scale, and so bent in the response's units."""
    if response.is_linear:
        return knots, predictions
    x = np.union1d(knots, np.linspace(knots[0], knots[-1], 60))
    return x, response.mean(np.interp(x, knots, response.linear(predictions)))


def _levels(fit: Fit, profile: Profile) -> Figure:
    order, levels = levels_in_order(fit, profile)[::-1], points_of(fit, profile)
    label = profile.name
    if len(order) > _MOST_ROWS:
        label += f" (the ends of {len(order):,})"
        order = [*order[: _MOST_ROWS // 2], *order[-_MOST_ROWS // 2 :]]
    figure, axes = new_axes(f"Predicted {title_of(fit)}", label)
    axes.plot(profile.predictions[order], np.arange(len(order)), "o", color=BLUE, ms=5)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    name_rows(axes, [levels[index] for index in order])
    return figure
