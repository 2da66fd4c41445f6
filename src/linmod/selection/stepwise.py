"""Backward, forward and stepwise search: one term at a time, by p or by a criterion."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linmod.arrays import Floats, Mask
from linmod.errors import TooFewRows
from linmod.estimators.problem import Problem
from linmod.linalg import Root
from linmod.selection.position import Criteria, Move, Position
from linmod.selection.scope import CRITERIA, Scope, Settings
from linmod.selection.trace import Step, Stop, halt


@dataclass(frozen=True)
class SearchEnd:
    chosen: Mask
    coefficients: Floats  # on the pool's columns, about the root's origin
    rank: int
    stopped: Stop
    start: Step | None = None
    steps: tuple[Step, ...] = ()
    visited: tuple[Mask, ...] = ()  # the start, and the model after each step


def criteria_of(train: Problem) -> Criteria:
    design, root, summary = train.design, train.root, train.summary
    left = root.matrix[int(design.intercept) :, -1] * root.scale[-1]
    total = design.absorbed.total_squares or float(left @ left)
    return Criteria(summary.n, summary.log_weight, total, design.intercept, design.absorbed.df)


def check_room(position: Position, method: str) -> None:
    if position.rank >= position.n:
        scope = position.scope
        columns = len(scope.columns(position.chosen)) + int(scope.hidden @ position.chosen)
        remedy = (
            'Use method="forward" or method="lasso"'
            if position.chosen.all()
            else "Keep fewer terms"
        )
        raise TooFewRows(
            f"{method.capitalize()} selection cannot start from {columns:,} columns on "
            f"{position.n:,} rows, which leave no residual degrees of freedom. "
            f"{remedy}, or find more rows."
        )


def search(
    scope: Scope,
    root: Root,
    criteria: Criteria,
    settings: Settings,
    position_of: Callable[..., Position] = Position,
    *,
    recording: bool = True,
) -> SearchEnd:
    """Unless `recording`, the outcome has no steps."""
    backward = settings.method == "backward"
    start = np.ones(len(scope.terms), dtype=bool) if backward else scope.kept
    position = position_of(scope, root, criteria.n_left, start, growing=not backward)
    check_room(position, settings.method)
    first, steps, visited = _step(position, criteria, None), [], {start.tobytes(): start}
    while isinstance(move := _next(position, criteria, settings), Move):
        following = position.after(move.term)
        if following.tobytes() in visited:
            why = f"moving {scope.labels[move.term]} would lead back to a model already visited"
            move = _turned_down(scope, move, math.nan, why)
            break
        position.take(move)
        visited[following.tobytes()] = following
        if recording:
            steps.append(_step(position, criteria, move))
    path = tuple(steps), tuple(visited.values())
    return SearchEnd(
        position.chosen, position.subset.coefficients, position.rank, move, first, *path
    )


def _step(position: Position, criteria: Criteria, move: Move | None) -> Step:
    rss, rank = position.rss, position.rank
    after = rss, criteria.adjr2(rss, rank), criteria.aic(rss, rank), criteria.bic(rss, rank)
    if move is None:
        return Step("start", "", 0, math.nan, math.nan, *after)
    test = (
        (move.f_value, math.exp(move.log_p))
        if move.df and rss and not math.isnan(move.f_value)
        else (math.nan, math.nan)
    )
    action = "add" if move.adding else "remove"
    return Step(action, position.scope.labels[move.term], move.df, *test, *after)


def _turned_down(scope: Scope, move: Move, criterion: float, reason: str) -> Stop:
    action = "add" if move.adding else "remove"
    return Stop(scope.labels[move.term], action, math.exp(move.log_p), criterion, reason)


def _next(position: Position, criteria: Criteria, settings: Settings) -> Move | Stop:
    removals = position.removals() if settings.method != "forward" else []
    if removals and not removals[0].df:
        return removals[0]
    if not position.rss:
        reason = "the fit is perfect, so any further test would compare rounding noise"
        if settings.method == "backward" and criteria.total:
            reason += "; forward selection finds the terms that it needs"
        return halt(reason)
    by_p = settings.by == "p"
    weakest = max(removals, key=lambda move: move.log_p, default=None)
    if by_p and weakest and math.exp(weakest.log_p) >= settings.remove:
        return weakest
    additions = position.additions() if settings.method != "backward" else []
    if not (removals or additions):
        if settings.method == "backward":
            return halt("no term is left to remove")
        if position.chosen.all():
            return halt("every term is in the model")
        return halt("no term that is left adds rank and leaves a residual degree of freedom")
    if by_p:
        return _by_p(position.scope, weakest, additions, settings)
    return _by_criterion(position, criteria, removals + additions, settings.by)


def _by_p(
    scope: Scope, weakest: Move | None, additions: list[Move], settings: Settings
) -> Move | Stop:
    move = min(additions, key=lambda move: move.log_p, default=weakest)
    assert move is not None
    p, label = math.exp(move.log_p), scope.labels[move.term]
    if not move.adding:
        why = f"the weakest term, {label}, has p = {p:.3g}, which is below {settings.remove:g}"
    elif p < settings.enter:
        return move
    else:
        why = f"the best candidate, {label}, has p = {p:.3g}, which is not below {settings.enter:g}"
    return _turned_down(scope, move, math.nan, why)


def _by_criterion(
    position: Position, criteria: Criteria, moves: list[Move], by: str
) -> Move | Stop:
    rank = position.rank
    best = min(moves, key=lambda move: criteria.loss(by, move.rss, move.rank))
    if criteria.loss(by, best.rss, best.rank) < criteria.loss(by, position.rss, rank) - 1e-9:
        return best
    measure, digits = getattr(criteria, by), 5 if by == "adjr2" else 2
    now, then = measure(position.rss, rank), measure(best.rss, best.rank)
    why = (
        f"the best move, {'adding' if best.adding else 'removing'} "
        f"{position.scope.labels[best.term]}, would take {CRITERIA[by]} from {now:.{digits}f} to "
        f"{then:.{digits}f}"
    )
    return _turned_down(position.scope, best, then, why)
