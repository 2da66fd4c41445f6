"""Backward, forward and stepwise search: one term at a time, by p or by a criterion."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linmod import distributions
from linmod.arrays import Floats, Ints, Mask
from linmod.errors import TooFewRows, listing
from linmod.estimators.model import adj_r_squared, aic, bic, log_likelihood
from linmod.estimators.problem import Problem
from linmod.frozen import frozen, replace
from linmod.linalg import Root, Subset
from linmod.selection.scope import CRITERIA, Scope, Settings
from linmod.selection.trace import Step, Stop, halt

_TIE = 1e-10  # candidates this close are equal, and the formula's order decides
# Many candidates of a few columns each are tried together.
_MANY = 20
_NARROW = range(2, 7)


@frozen
class Criteria:
    """What turns a residual sum of squares and a rank into the figures that a search compares."""

    n: int
    log_weight: float
    total: float  # the empty model's residual sum of squares
    intercept: bool
    absorbed: int = 0  # the degrees of freedom of absorbed effects, which a rank does not count

    @property
    def n_left(self) -> int:
        return self.n - self.absorbed

    def aic(self, rss: float, rank: int) -> float:
        return aic(log_likelihood(rss, self.n, self.log_weight), rank + self.absorbed)

    def bic(self, rss: float, rank: int) -> float:
        return bic(log_likelihood(rss, self.n, self.log_weight), rank + self.absorbed, self.n)

    def adjr2(self, rss: float, rank: int) -> float:
        return adj_r_squared(rss, self.total, self.n, rank + self.absorbed, self.intercept)

    def figures(self, rss: float, rank: int) -> tuple[float, ...]:
        """As a `Step` ends with them."""
        return rss, self.adjr2(rss, rank), self.aic(rss, rank), self.bic(rss, rank), rss

    def loss(self, by: str, rss: float, rank: int) -> float:
        """Lower is better. Adjusted R-squared ranks as the residual variance does."""
        if by == "adjr2":
            return self.n * math.log(rss / (self.n_left - rank)) if rss else -math.inf
        return self.aic(rss, rank) if by == "aic" else self.bic(rss, rank)


@frozen
class Move:
    adding: bool
    term: int
    df: int  # the rank gained or lost
    sum_sq: float
    rss: float  # after the move, as is the rank
    rank: int
    f_value: float
    log_p: float
    tested: bool = True  # with robust errors, not every term can be


class Position:
    def __init__(
        self, scope: Scope, root: Root, n: int, chosen: Mask, *, growing: bool = True
    ) -> None:
        self._start(scope, n, chosen)
        self.root, self._growing = root, growing
        self.subset = Subset(root, scope.columns(chosen), growing=growing)
        self.rss, self.rank = self.subset.rss, scope.rank(chosen, self.subset)

    def _start(self, scope: Scope, n: int, chosen: Mask) -> None:
        self.scope, self.n, self.chosen = scope, n, chosen.copy()
        # A term stays while an interaction holds it, and waits until its margins are in.
        self._holders = np.array([chosen[t].sum() if t else 0 for t in scope.within], dtype=int)
        self._lacking = np.array([(~chosen[t]).sum() if t else 0 for t in scope.margins], dtype=int)

    def after(self, term: int) -> Mask:
        chosen = self.chosen.copy()
        chosen[term] = not chosen[term]
        return chosen

    def removable(self) -> Ints:
        return np.flatnonzero(self.chosen & ~self.scope.kept & (self._holders == 0))

    def addable(self) -> Ints:
        return np.flatnonzero(~self.chosen & (self._lacking == 0))

    def take(self, move: Move) -> None:
        term, span = move.term, self.scope.spans[move.term]
        if self._recodes(term):
            columns = self.scope.columns(self.after(term))
            self.subset = Subset(self.root, columns, growing=self._growing)
        elif move.adding:
            self.subset.add(span)
        else:
            self.subset.remove(span)
        self._note(move)
        self.rss, self.rank = self.subset.rss, self.scope.rank(self.chosen, self.subset)

    def _note(self, move: Move) -> None:
        term, self.chosen = move.term, self.after(move.term)
        if margins := self.scope.margins[term]:
            self._holders[margins] += 1 if move.adding else -1
        if holders := self.scope.within[term]:
            self._lacking[holders] -= 1 if move.adding else -1

    def _recodes(self, term: int) -> bool:
        """Whether moving the term changes any columns but its own in the pool."""
        if self.scope.stable:
            return False
        before, after = (set(self.scope.columns(one)) for one in (self.chosen, self.after(term)))
        return before ^ after != set(self.scope.spans[term])

    def _refit(self, term: int) -> tuple[int, float, float]:
        other = Subset(self.root, self.scope.columns(self.after(term)), growing=False)
        sign = -1 if self.chosen[term] else 1
        return sign * (other.rank - self.subset.rank), sign * (self.rss - other.rss), other.rss

    def removals(self) -> list[Move]:
        """The weakest term of each number of degrees of freedom: no other can be the best move."""
        scope, subset = self.scope, self.subset
        terms = self.removable()
        if scope.plain and len(terms) and not subset.dormant:  # the usual case, at half the cost
            losses = subset.single_losses(scope.firsts[terms])
            at = _first_least(losses)
            return [self._move(False, terms[at], 1, float(losses[at]), self.rss + losses[at])]
        entangled = subset.entangled()
        simple = scope.single[terms] & scope.stable
        simple[simple] = ~entangled[scope.firsts[terms[simple]]]
        df, losses = np.ones(len(terms), dtype=np.intp), np.empty(len(terms))
        losses[simple] = subset.single_losses(scope.firsts[terms[simple]])
        for index in (~simple).nonzero()[0]:
            span = scope.spans[terms[index]]
            if self._recodes(terms[index]):
                df[index], losses[index], _ = self._refit(terms[index])
            else:
                effects = subset.effects(subset.lost_space(span, entangled=entangled[span].any()))
                df[index], losses[index] = len(effects), effects @ effects
        df += scope.hidden[terms]
        idle = [] if df.all() else terms[(df == 0) & (np.abs(losses) <= _TIE * self.rss)]
        if len(idle):  # a term that adds no rank goes first: the later of two
            return [Move(False, idle[-1], 0, 0.0, self.rss, self.rank, math.nan, 0.0)]
        return [
            self._move(False, terms[at], int(df[at]), float(losses[at]), self.rss + losses[at])
            for at in _least_by_group(losses, df)
        ]

    def additions(self) -> list[Move]:
        """The strongest of each number of degrees of freedom, of those that leave at least one."""
        scope, subset = self.scope, self.subset
        terms = self.addable()
        simple = scope.single[terms] & scope.stable
        df, (gains, rests) = np.zeros(len(terms), dtype=np.intp), np.zeros((2, len(terms)))
        df[simple], gains[simple], rests[simple] = subset.single_gains(scope.firsts[terms[simple]])
        for width in _NARROW if scope.stable and len(terms) - simple.sum() > _MANY else ():
            at = np.flatnonzero((scope.widths[terms] == width) & (scope.hidden[terms] == 0))
            groups = scope.firsts[terms[at], None] + np.arange(width)
            simple[at], gains[at], rests[at] = subset.clear_gains(groups)
            df[at] = width
        for index in (~simple).nonzero()[0]:
            term = terms[index]
            found = self._refit(term) if self._recodes(term) else subset.gain(scope.spans[term])
            df[index], gains[index], rests[index] = found
        df += scope.hidden[terms]
        df[self.rank + df >= self.n] = 0
        # Two perfect fits must not be ranked by their rounding noise.
        rests = np.maximum(rests, (4 * self.root.limits[-1] * self.root.scale[-1]) ** 2)
        return [
            self._move(True, terms[at], int(df[at]), float(gains[at]), rests[at])
            for at in _least_by_group(rests, df)
        ]

    def _move(self, adding: bool, term: int, df: int, sum_sq: float, rss: float) -> Move:
        rank = self.rank + (df if adding else -df)
        larger_rss, df_residual = (rss, self.n - rank) if adding else (self.rss, self.n - rank - df)
        f = max(sum_sq, 0.0) / df / (larger_rss / df_residual) if larger_rss else math.inf
        log_p = distributions.f_log_p_value(f, df, df_residual)
        return Move(adding, int(term), df, sum_sq, float(rss), rank, float(f), log_p)


def _first_least(values: Floats) -> int:
    least = float(values[values.argmin()])
    return int((values <= least + _TIE * abs(least)).argmax())


def _least_by_group(values: Floats, groups: Ints) -> list[int]:
    """In order, the first index of the least value in each positive group."""
    positive = (group for group in set(groups.tolist()) if group > 0)
    return sorted(_first_least(np.where(groups == group, values, np.inf)) for group in positive)


@frozen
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
    start, growing = scope.start_of(settings), settings.method != "backward"
    position = position_of(scope, root, criteria.n_left, start, growing=growing)
    path = walk(position, criteria, settings, recording=recording)
    return SearchEnd(position.chosen, position.subset.coefficients, position.rank, *path)


class SearchPath(NamedTuple):
    stopped: Stop
    start: Step
    steps: tuple[Step, ...]
    visited: tuple[Mask, ...]


def walk(
    position: Position, criteria: Criteria, settings: Settings, *, recording: bool
) -> SearchPath:
    """Takes the position to where the search ends."""
    check_room(position, settings.method)
    scope, start = position.scope, position.chosen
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
    return SearchPath(move, first, tuple(steps), tuple(visited.values()))


def _step(position: Position, criteria: Criteria, move: Move | None) -> Step:
    rss, after = position.rss, criteria.figures(position.rss, position.rank)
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
    untested = [move for move in removals if not move.tested]
    weakest = max(
        (move for move in removals if move.tested), key=lambda move: move.log_p, default=None
    )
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
        untested += [move for move in additions if not move.tested]
        found = _by_p(position.scope, weakest, [one for one in additions if one.tested], settings)
        if isinstance(found, Stop) and untested:
            names = listing(position.scope.labels[move.term] for move in untested)
            return replace(found, reason=f"{found.reason}; these errors cannot test {names}")
        return found
    return _by_criterion(position, criteria, removals + additions, settings.by)


def _by_p(
    scope: Scope, weakest: Move | None, additions: list[Move], settings: Settings
) -> Move | Stop:
    move = min(additions, key=lambda move: move.log_p, default=weakest)
    if move is None:
        return halt("no term that is left has a p-value")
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
