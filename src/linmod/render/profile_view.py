"""A model of `auto` by its variables: how much each matters, and its curve."""

from typing import Any

import numpy as np

from linmod.design.variables import Factor
from linmod.errors import counted, listing
from linmod.estimators.parts import Profile
from linmod.evaluation.fit import Fit
from linmod.formula.nodes import Name
from linmod.io.description import shown
from linmod.render.blocks import Block, Grid, Paragraph
from linmod.render.numbers import number
from linmod.render.penalty_view import PenaltyView
from linmod.transforms import Transform
from linmod.transforms.levels import OTHER

_MOST_VARIABLES, _OF_MANY = 10, 6
_MOST_IN_A_LINE = 6
_MOST_POINTS = 5


def points_of(fit: Fit, profile: Profile) -> list[Any]:
    """Where its predictions stand: a factor's levels, or a curve's knots."""
    variable = fit.design.variables[profile.variable]
    if isinstance(variable, Factor):
        return list(variable.levels)
    return list(fit.design.learned[profile.variable]["knots"])


def point_text(fit: Fit, profile: Profile, point: float | str) -> str:
    node = fit.design.variables[profile.variable].node
    if isinstance(point, str) or not isinstance(node, Transform):
        return str(point)
    kind = fit.design.kinds[node.operand.name] if isinstance(node.operand, Name) else "number"
    if kind in ("date", "timestamp"):
        return str(shown(point, kind))
    return number(point) if 1e4 <= abs(point) < 1e12 else f"{point:.{5 if abs(point) >= 1 else 3}g}"


def levels_in_order(fit: Fit, profile: Profile) -> list[int]:
    """From the lowest prediction up, without the level that only waits for unseen ones."""
    factor = fit.design.factors[profile.variable]
    order = np.argsort(profile.predictions, kind="stable").tolist()
    return [index for index in order if factor.pooled or factor.levels[index] != OTHER]


def _curve_text(fit: Fit, profile: Profile, details: bool) -> str:
    points, is_factor = points_of(fit, profile), profile.variable in fit.design.factors
    order = levels_in_order(fit, profile) if is_factor else list(range(len(points)))
    if len(order) > _MOST_POINTS and not details:
        ends = [*order[:2], -1, *order[-2:]]
        order = ends if is_factor else _telling(np.array(points), profile.predictions)
    told = (
        "..."
        if at < 0
        else f"{point_text(fit, profile, points[at])}: {number(profile.predictions[at])}"
        for at in order
    )
    partners = listing(profile.partners, len(profile.partners))
    return "; ".join(told) + (f". Acts with {partners}" if profile.partners else "")


def _telling(x: np.ndarray, y: np.ndarray) -> list[int]:
    """The ends, and then each time the knot furthest from the line through those so far."""
    picks = [0, len(x) - 1]
    while len(picks) < _MOST_POINTS:
        gaps = np.abs(y - np.interp(x, x[picks], y[picks]))
        if gaps.max() <= 0.02 * np.ptp(y):
            break
        picks = sorted([*picks, int(gaps.argmax())])
    return picks


def opening(fit: Fit) -> Block:
    terms = fit.design.terms
    pairs = sum(len(term) > 1 for term in terms.terms)
    variables = counted(len(terms.terms) - pairs, "variable")
    units = "" if fit.response.is_linear else f" It predicts {terms.response.text} itself."
    interactions = f" and {counted(pairs, 'interaction')}" if pairs else ""
    return Paragraph(f"A linear model of {fit.scale_text}, with {variables}{interactions}.{units}")


def strongest(fit: Fit) -> list[Block]:
    """In one line."""
    profiles = fit.method.profiles
    told = listing((f"{one.name} ({one.share:.0%})" for one in profiles), _MOST_IN_A_LINE)
    return [Paragraph(f"By importance: {told}.")] if profiles else []


def variables(fit: Fit, *, details: bool) -> list[Block]:
    profiles, response = fit.method.profiles, fit.design.terms.response.text
    if not profiles:
        return [
            Paragraph(f"No variable helps, so it predicts a constant, {number(fit.estimates[0])}.")
        ]
    most = len(profiles) if details or len(profiles) <= _MOST_VARIABLES else _OF_MANY
    rows = [
        (one.name, f"{one.share:.1%}", _curve_text(fit, one, details)) for one in profiles[:most]
    ]
    less = " less the offset" if fit.design.terms.offsets else ""
    blocks: list[Block] = [
        Grid(("Variable", "Importance", "Curve"), rows, left=(0, 2)),
        Paragraph(
            f"A curve gives {response}{less} at some values of one variable, with the others at "
            "their average effect. It is flat outside the training range."
        ),
    ]
    if rest := profiles[most:]:
        share = sum(one.share for one in rest)
        blocks.append(Paragraph(f"Together {share:.1%}: {listing((one.name for one in rest), 4)}."))
        names = [one.name for one in rest]
        pairs = [
            f"{one.name} with {other}"
            for at, one in enumerate(rest)
            for other in one.partners
            if other in names[at:]
        ]
        blocks += [Paragraph(f"Among those, {listing(pairs, len(pairs))} interact.")] * bool(pairs)
    return blocks


def values(fit: Fit) -> list[dict[str, Any]]:
    return [
        {
            "name": one.name,
            "importance": one.share,
            "at": points_of(fit, one),
            "predictions": one.predictions.tolist(),
            "acts_with": one.partners,
        }
        for one in fit.method.profiles
    ]


class ProfileView(PenaltyView):
    heading, effects_heading = "Variables", "How variables act together"

    def opening(self) -> Block:
        return opening(self.fit)

    def coefficient_blocks(self) -> list[Block]:
        return variables(self.fit, details=False)

    def values(self) -> dict[str, Any]:
        response = self.fit.response
        return {"link": None if response.is_linear else response, "variables": values(self.fit)}
