"""A penalised model, and the path along which its penalty was chosen."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from linmod.errors import counted, listing
from linmod.evaluation.fit import Fit
from linmod.inference.coefficients import coefficients
from linmod.render import chosen_view, evaluation_view
from linmod.render.blocks import Block, Grid, Heading, Items, Paragraph
from linmod.render.model_view import View
from linmod.render.notes import notes_of
from linmod.render.numbers import fixed, number
from linmod.selection.penalized import PenaltyTrace
from linmod.selection.trace import PathPoint

_MOST_COEFFICIENTS, _MOST_AFTER_A_SEARCH = 60, 10
_MOST_POINTS = 10
_MOST_NAMES = 8
_FEW = 20  # terms or coefficients, which are not worth cutting


def coefficient_blocks(fit: Fit, most: int = _MOST_COEFFICIENTS) -> list[Block]:
    """A table of the coefficients that are not zero; of very many, only the largest."""
    table = coefficients(fit)
    shown = [row for row in table if row.estimate]
    kept = {row.term for row in shown}
    zero = list(dict.fromkeys(row.term for row in table if row.term not in kept))
    short = len(zero) <= max(most, _FEW)
    named = listing(zero, len(zero)) if short else counted(len(zero), "term")
    told = [f"Shrunk to zero: {named}."] if zero else []
    if len(shown) > max(most, _FEW):
        shown.sort(
            key=lambda row: -math.inf if math.isnan(row.standardized) else -abs(row.standardized)
        )
        told.insert(0, f"These are the largest, and `coefficients` has {len(shown) - most:,} more.")
        shown = shown[:most]
    rows = [
        (
            row.name,
            number(row.estimate),
            "" if math.isnan(row.standardized) else fixed(row.standardized, 3),
        )
        for row in shown
    ]
    grid = Grid(("Coefficient", "Estimate", "Standardised"), rows)
    return [grid, Paragraph(" ".join(told))] if told else [grid]


class PenaltyView(View):
    def summary(self) -> list[Block]:
        return [self.opening(), *self.coefficient_blocks(), self.grid(), Items(notes_of(self.fit))]

    def opening(self) -> Block:
        method = self.fit.method
        return Paragraph(
            f"{method.name} with penalty {method.strength:.4g}: {self.fit.provenance.formula}"
        )

    def coefficient_blocks(self) -> list[Block]:
        return coefficient_blocks(self.fit)

    def figures(self) -> dict[str, str]:
        return {
            "Effective coefficients": fixed(self.fit.effective_rank, 1),
            "Training RMSE": number(math.sqrt(self.fit.training.accuracy.mse)),
            "Training R-squared": fixed(self.fit.r_squared, 4),
        }


def title(trace: PenaltyTrace) -> str:
    return f"{trace.fit.method.name} on {counted(trace.fit.n, 'row')}"


def path(points: Sequence[PathPoint]) -> list[Block]:
    return [_grid(points, range(len(points)))]


def _grid(points: Sequence[PathPoint], shown: Sequence[int], most: int = 4) -> Grid:
    """`most` is how many changes are named in a row."""
    rows, before = [], set[str]()
    now: dict[str, None] = {}
    for index, point in enumerate(points):
        now = dict.fromkeys([*(term for term in now if term not in point.left), *point.entered])
        if index in shown:
            changes = [f"+{term}" for term in now if term not in before]
            changes += [f"-{term}" for term in sorted(before.difference(now))]
            more = len(changes) - most
            told = ", ".join(changes[:most]) + f" and {more:,} more" * (more > 0)
            penalty = f"{'* ' * point.chosen}{point.penalty:.4g}"
            figures = (f"{point.n_terms:,}", number(point.rmse), number(point.std_error))
            rows.append((penalty, *figures, told))
            before = set(now)
    header = ("Penalty", "Terms", "RMSE", "Std. error of MSE", "Changes")
    return Grid(header, rows, left=(4,)) if most else Grid(header[:4], [row[:4] for row in rows])


def _some_of_the_path(trace: PenaltyTrace) -> Grid:
    """Most of the penalties shown lie above the chosen one."""
    points, most = trace.path, 2 if len(trace.candidates.terms.terms) <= _FEW else 0
    if len(points) <= _MOST_POINTS:
        return _grid(points, range(len(points)), most)
    best = next(index for index, point in enumerate(points) if point.chosen)
    step = max(math.ceil(best / (_MOST_POINTS - 4)), 2)
    around = range(best % step, min(best + 2 * step, len(points)), step)
    return _grid(points, [0, *around, len(points) - 1], most)


def choice(trace: PenaltyTrace, *, details: bool) -> list[Block]:
    design, best = trace.candidates, [point.chosen for point in trace.path].index(True)
    sizes = np.abs(trace.standardized[best])
    by_term = dict(zip(design.terms.labels, design.spans, strict=True))
    strongest = sorted(trace.chosen_terms, key=lambda label: -sizes[by_term[label]].sum())
    penalty = (
        f"Penalty {trace.path[best].penalty:.4g} {trace.reason} of the {len(trace.path):,} tried."
    )
    kept = f" Not penalised: {listing(trace.keep, 30)}." if trace.keep else ""
    terms = chosen_view.terms(strongest, len(by_term), details=details)
    return [terms, Paragraph(penalty + kept), Items(trace.notes)]


def _survival(trace: PenaltyTrace, most: int) -> list[Block]:
    validation = trace.fit.validation if trace.l1_ratio else None
    if not validation:
        return []
    if len(validation.stability) <= max(most, _FEW):
        return evaluation_view.stability(validation, max(most, _FEW))
    kept = [row for row in validation.stability if row.chosen]
    shaky = sorted((row for row in kept if row.share < 1), key=lambda row: row.share)
    least = listing((f"{row.term} ({row.share:.0%})" for row in shaky), most)
    told = (
        f"Of {counted(len(kept), 'chosen term')}, {len(kept) - len(shaky):,} survived every fold."
    )
    return [Paragraph(told + f" Least often: {least}." * bool(shaky))] if kept else []


def story(trace: PenaltyTrace) -> list[Block]:
    """For a report."""
    opening = [Paragraph(title(trace) + "."), *choice(trace, details=False)]
    return [*opening, _some_of_the_path(trace), *_survival(trace, _MOST_COEFFICIENTS)]


def evidence(trace: PenaltyTrace, *, details: bool) -> list[Block]:
    fit, everything = trace.fit, 2 * trace.candidates.width
    blocks: list[Block] = [Heading("Selected model")]
    blocks += coefficient_blocks(fit, everything if details else _MOST_AFTER_A_SEARCH)
    blocks += [*[PenaltyView(fit).grid()] * details, Items(notes_of(fit)), Heading("Path")]
    blocks += path(trace.path) if details else [_some_of_the_path(trace)]
    if fit.validation and (details or len(trace.candidates.terms.terms) <= _FEW):
        blocks += evaluation_view.validated(fit.validation, penalized=True)
    elif fit.validation:
        blocks.append(Items(fit.validation.notes))
    return blocks + _survival(trace, everything if details else _MOST_NAMES)


def notes(trace: PenaltyTrace) -> Sequence[str]:
    return trace.notes


def values(trace: PenaltyTrace) -> dict[str, Any]:
    names = ("method", "l1_ratio", "keep", "path", "chosen_terms")
    found = {name: getattr(trace, name) for name in names}
    return found | {"penalty": trace.fit.method.strength, "after_search": None}
