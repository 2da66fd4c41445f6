"""The terms that a search chooses among, how they depend on each other, and its settings."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Sequence
from typing import get_args

import numpy as np

from linmod.arrays import Ints, Mask
from linmod.defaults import SelectionMethod
from linmod.design import Design
from linmod.design.variables import Containment
from linmod.errors import LinmodError, check_choice, check_share, quoted, suggestion
from linmod.formula.nodes import Chain, Name
from linmod.frozen import frozen, replace
from linmod.linalg import Condensed, Subset
from linmod.transforms import parse_term

CRITERIA = {"p": "p", "aic": "AIC", "bic": "BIC", "adjr2": "adjusted R-squared"}


@frozen
class Settings:
    method: str
    by: str
    enter: float
    remove: float

    def __post_init__(self) -> None:
        check_choice("method", self.method, get_args(SelectionMethod))
        check_choice("by", self.by, CRITERIA)
        check_share("enter", self.enter, closed=True)
        check_share("remove", self.remove, closed=True)
        if self.method == "best" and self.by == "p":
            raise LinmodError("Best subsets are not nested, so have no p. Use aic, bic or adjr2.")
        if self.method == "stepwise" and self.by == "p" and self.enter > self.remove:
            raise LinmodError(
                f"enter ({self.enter:g}) is above remove ({self.remove:g}), so a term could be "
                "added and removed for ever. Set enter to remove or less."
            )

    @property
    def description(self) -> str:
        name = "best-subset" if self.method == "best" else self.method
        if self.by != "p":
            return f"{name} selection by {CRITERIA[self.by]}"
        enter, remove = f"enter at p < {self.enter:g}", f"remove at p >= {self.remove:g}"
        rules = {"backward": remove, "forward": enter, "stepwise": f"{enter}, {remove}"}
        return f"{name} selection ({rules[self.method]})"


class Scope:
    def __init__(self, design: Design, keep: Iterable[str], left_out: Sequence[str] = ()) -> None:
        self.pool = replace(design, widest=True)  # has the columns of every submodel
        self.terms, self.labels = design.terms.terms, design.terms.labels
        self.intercept = design.intercept
        containment = Containment(self.terms)
        self.within = [sorted(containment.holding(t) - {i}) for i, t in enumerate(self.terms)]
        self.margins: list[list[int]] = [[] for _ in self.terms]
        for index, holders in enumerate(self.within):
            for holder in holders:
                self.margins[holder].append(index)
        # Whether every term has the same columns in every model that a search can visit.
        self.stable = not design.factors or (self.intercept and design.coding == self.pool.coding)
        self._place(self.pool.spans, np.zeros(len(self.terms), dtype=np.intp))
        self.kept = np.zeros(len(self.terms), dtype=bool)
        for text in keep:
            if text not in left_out:
                index = self._find(text)
                self.kept[[index, *self.margins[index]]] = True

    def _place(self, spans: list[range], hidden: Ints) -> None:
        self.spans = spans
        self.hidden = hidden  # the rank that each term has beyond its columns
        self.widths = np.array([len(span) for span in spans], dtype=np.intp) + hidden
        self.single = self.widths == 1
        self.plain = self.stable and bool(self.single.all())
        self.firsts = np.array([span.start for span in spans], dtype=np.intp)

    def condensed(self, factor: Condensed) -> Scope:
        """The same terms, on the columns of a summary whose wide factor was condensed."""
        ends = np.searchsorted(factor.columns, [(span.start, span.stop) for span in self.spans])
        hidden = (
            np.array([int(factor.dummies[0]) in span for span in self.spans]) * factor.hidden_rank
        )
        scope = copy.copy(self)
        scope._place([range(*pair) for pair in ends.tolist()], hidden)
        return scope

    def rank(self, chosen: Mask, subset: Subset) -> int:
        return subset.rank if self.plain else subset.rank + int(self.hidden @ chosen)

    def start_of(self, settings: Settings) -> Mask:
        return np.ones_like(self.kept) if settings.method == "backward" else self.kept

    @property
    def kept_labels(self) -> tuple[str, ...]:
        return tuple(itertools.compress(self.labels, self.kept))

    def _find(self, text: str) -> int:
        by_variables = {frozenset(term): index for index, term in enumerate(self.terms)}
        key = frozenset([Name(str(text)).text])
        if key not in by_variables:
            node = parse_term(str(text))
            joined = isinstance(node, Chain) and set(node.operators) == {":"}
            key = frozenset(part.text for part in (node.children if joined else [node]))
        if key not in by_variables:
            hint = suggestion(str(text), self.labels, "terms")
            raise LinmodError(f"keep names {quoted(text)}, which is no term of the formula. {hint}")
        return by_variables[key]

    def columns(self, chosen: Mask) -> list[int]:
        """The pool's columns for a set of terms, as a refit would code them."""
        indices, columns = np.flatnonzero(chosen), [0] if self.intercept else []
        if self.stable:
            return columns + [column for index in indices for column in self.spans[index]]
        terms = [self.terms[index] for index in indices]
        coded = zip(terms, self.pool.coding_of(terms), strict=True)
        return columns + [self.pool.keys[key] for one in coded for key in self.pool.keys_of(*one)]

    def design(self, chosen: Mask) -> Design:
        return self.pool.only(self.terms[index] for index in np.flatnonzero(chosen))
