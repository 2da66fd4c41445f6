"""Everything that turns a row of data into a row of the design matrix."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from linmod import limits
from linmod.arrays import EPS, Floats, Ints, Mask
from linmod.design.absorbed import NO_EFFECTS, Absorbed
from linmod.design.learning import Filter, learning_calls, passing
from linmod.design.timeline import Timeline
from linmod.design.variables import Coding, Factor, Flags, Variable, coding_of, widest_coding
from linmod.errors import LinmodError, listing, option
from linmod.formula import Term, Terms
from linmod.formula.nodes import Constant, Name
from linmod.frozen import frozen, replace
from linmod.io import Batch, Kind
from linmod.transforms import Evaluator, Learned
from linmod.transforms.dates import counted_columns
from linmod.transforms.events import Indicators, has_reference
from linmod.transforms.kinds import bounded_calls, variable_kind
from linmod.transforms.lags import Earlier
from linmod.transforms.levels import CONTRASTS

INTERCEPT = "(Intercept)"
_TRUTHS = {"true": ("yes", "y", "true", "t", "on"), "false": ("no", "n", "false", "f", "off")}

ColumnKey = tuple[tuple[str, int], ...]  # per variable of the term, which level or power


@frozen
class Design:
    terms: Terms
    variables: Mapping[str, Variable]
    kinds: Mapping[str, Kind]  # of the data's columns
    learned: Mapping[str, Learned]
    ranges: Mapping[str, tuple[float, float]]  # of numeric columns, on the rows used
    response_eps: float
    weights: str | None
    required: tuple[str, ...]  # the columns whose gaps dropped a training row
    widest: bool = False  # whether it has the columns of all its submodels
    all_levels: bool = False  # whether every level has a column, as under a penalty
    filters: tuple[Filter, ...] = ()  # the expressions whose own gaps dropped a training row
    format_1_coding: bool = False  # see coding_of
    durations: tuple[str, ...] = ()  # the columns whose numbers are seconds
    local_times: tuple[str, ...] = ()  # the columns of dates and timestamps that have no zone
    timeline: Timeline | None = None  # for lag() and diff()
    absorbed: Absorbed = NO_EFFECTS  # until `estimators.absorbing` has found those after |
    most_columns: int = limits.COLUMNS
    sampling_scale: float | None = None  # brings sampling weights to a mean of 1
    outcomes: tuple[str, ...] = ()  # the response's labels for 0 and 1, where it has labels

    @property
    def without_effects(self) -> Design:
        """Itself, where it has no effects after |."""
        return self._without_effects if self.terms.absorbed else self

    @cached_property
    def _without_effects(self) -> Design:
        return replace(self, terms=replace(self.terms, absorbed=()), absorbed=NO_EFFECTS)

    @cached_property
    def lags(self) -> dict[str, Earlier]:
        """The columns that are another's earlier values."""
        return {one.name: one for one in self.timeline.lags} if self.timeline else {}

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The columns of the data that a prediction needs."""
        names = (*self.inputs, *self.terms.absorbed_columns)
        own = [self.lags[name].column if name in self.lags else name for name in names]
        if (line := self.timeline) and self.lags.keys() & set(names):
            own += filter(None, [line.time, line.unit])
        return tuple(dict.fromkeys(own))

    @property
    def intercept(self) -> bool:
        return self.terms.intercept

    @property
    def sampling(self) -> bool:
        """Whether a weight counts the cases that a row stands for, and not its precision."""
        return self.sampling_scale is not None

    @property
    def precision_weights(self) -> str | None:
        return None if self.sampling else self.weights

    def weights_of(self, batch: Batch) -> Floats | None:
        if not (self.weights and self.weights in batch.frame.columns):
            return None
        weights = batch.numbers(self.weights)
        return weights * self.sampling_scale if self.sampling_scale else weights

    def evaluator(self, batch: Batch) -> Evaluator:
        return Evaluator(batch, self.kinds, self.learned)

    def passes_filters(self, batch: Batch) -> Mask:
        """The training rows that no filter dropped. The batch needs `filter_columns`."""
        return passing(self.filters, self.evaluator(batch))

    @property
    def filter_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for one in self.filters for name in one.node.inputs))

    @cached_property
    def factors(self) -> dict[str, Factor]:
        return {text: one for text, one in self.variables.items() if isinstance(one, Factor)}

    @cached_property
    def truths(self) -> dict[str, dict[str, str]]:
        """For a column of labels such as Yes and No, the label that true and false each stand for.

        Databases and data frames often store such a column as logical.
        """
        labels: dict[str, set[str]] = {name: set() for name in self.terms.columns}
        for node in (*self.terms.nodes, *self.terms.absorbed):
            texts = {one.value for one in node.walk() if isinstance(one, Constant)}
            if node.text in self.factors and variable_kind(node, self.kinds) == "text":
                texts.update(self.factors[node.text].levels)
            for name in node.inputs:
                labels[name].update(text for text in texts if isinstance(text, str))
        for effect in self.absorbed.effects:
            if isinstance(effect.node, Name) and len(effect.levels) == 2:
                labels[effect.node.name].update(map(str, effect.levels.values))
        found = {name: truths_of(own) for name, own in labels.items() if self.kinds[name] == "text"}
        return {name: own for name, own in found.items() if own}

    @cached_property
    def coding(self) -> Coding:
        if self.all_levels:
            return tuple((False,) * len(term) for term in self.terms.terms)
        if self.widest:
            return self._referenced(
                self.terms.terms, widest_coding(self.terms.terms, self.factors, self.intercept)
            )
        return self.coding_of(self.terms.terms)

    def coding_of(self, terms: Sequence[Term]) -> Coding:
        """How a model of just these terms would code their factors."""
        return self._referenced(
            terms, coding_of(terms, self.factors, self.intercept, self.format_1_coding)
        )

    def _referenced(self, terms: Sequence[Term], coding: Coding) -> Coding:
        """Beside i() with a reference, every factor of the term loses its baseline."""
        events = {text for text, one in self.factors.items() if has_reference(one.node)}
        return tuple(
            tuple(name in self.factors for name in term) if events.intersection(term) else flags
            for term, flags in zip(terms, coding, strict=True)
        )

    def choices(self, term: Term, flags: Flags) -> list[range]:
        """Per variable of a term, the levels, contrasts or powers that have columns."""
        pairs = zip(term, flags, strict=True)
        return [self.variables[name].picks(flag) for name, flag in pairs]

    def keys_of(self, term: Term, flags: Flags) -> list[ColumnKey]:
        """As in R, the first variable runs fastest."""
        if len(term) == 1:
            return [((term[0], pick),) for pick in self.variables[term[0]].picks(flags[0])]
        picks = itertools.product(*reversed(self.choices(term, flags)))
        return [tuple(zip(term, reversed(pick), strict=True)) for pick in picks]

    @cached_property
    def spans(self) -> list[range]:
        """Each term's columns. Column 0 is the constant, with or without an intercept."""
        pairs = zip(self.terms.terms, self.coding, strict=True)
        widths = [
            len(self.variables[term[0]].picks(flags[0]))
            if len(term) == 1
            else math.prod(map(len, self.choices(term, flags)))
            for term, flags in pairs
        ]
        if sum(widths) > self.most_columns:
            raise self._too_wide(widths)
        ends = itertools.accumulate(widths, initial=1)
        return list(itertools.starmap(range, itertools.pairwise(ends)))

    def _too_wide(self, widths: list[int]) -> LinmodError:
        said = (
            f"The model would have {sum(widths):,} columns, and the limit is {self.most_columns:,}."
        )
        if max(widths) > sum(widths) / 100:
            return LinmodError(
                f"{said} The widest term is {self.terms.labels[widths.index(max(widths))]}, with "
                f"{max(widths):,}. Leave it out, or pool rare levels with lump(x, 10) or lump=10."
            )
        return LinmodError(
            f"{said} A penalty, and select with {option('method', 'forward')} or stepwise, take up "
            f"to {limits.WIDE_COLUMNS:,} columns while rows times columns stay within "
            f"{limits.COLUMNS**2:,}. Otherwise, name fewer columns."
        )

    def as_wide_as(self, rows: int) -> Design:
        """Allowed as many columns as a summary of so few rows can hold."""
        most = min(max(limits.COLUMNS, limits.COLUMNS**2 // rows), limits.WIDE_COLUMNS)
        return replace(self, most_columns=most)

    @property
    def width(self) -> int:
        return self.spans[-1].stop if self.spans else 1

    @cached_property
    def keys(self) -> dict[ColumnKey, int]:
        pairs = zip(self.terms.terms, self.coding, strict=True)
        keys = [(), *(key for term, flags in pairs for key in self.keys_of(term, flags))]
        return dict(zip(keys, range(self.width), strict=True))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(
            ":".join(itertools.starmap(self.part_name, key)) or INTERCEPT for key in self.keys
        )

    def part_name(self, name: str, pick: int) -> str:
        """A variable's share of a column's name. As in fixest, that of i() is year::2004."""
        variable = self.variables[name]
        lead = f"{variable.node.operand.text}::" if isinstance(variable.node, Indicators) else name
        return lead + variable.suffixes[pick]

    @cached_property
    def eps(self) -> Floats:
        """The relative rounding noise of each column, and of the response."""
        if self.absorbed:
            return np.append(EPS, self.absorbed.eps)
        own = {name: variable.eps for name, variable in self.variables.items()}
        by_term = (  # a product rounds
            own[term[0]] if len(term) == 1 else max(EPS, *map(own.__getitem__, term))
            for term in self.terms.terms
        )
        return np.repeat([EPS, *by_term, self.response_eps], [1, *map(len, self.spans), 1])

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the terms are made of. Those of lags are among them."""
        nodes = self.terms.nodes[1:]
        return tuple(dict.fromkeys(name for node in nodes for name in node.inputs))

    @property
    def _reduced(self) -> dict[str, Factor]:
        """The factors that have, in some term, a column fewer than levels."""
        pairs = zip(self.terms.terms, self.coding, strict=True)
        names = {name for term, flags in pairs for name in itertools.compress(term, flags)}
        return {
            name: factor
            for name, factor in self.factors.items()
            if name in names and not factor.groups
        }

    @property
    def baselines(self) -> dict[str, str]:
        return {name: one.levels[0] for name, one in self._reduced.items() if not one.contrast}

    @property
    def counted_dates(self) -> tuple[str, ...]:
        """The dates and timestamps that enter a number as a count since 1970."""
        nodes = (node for node in self.terms.nodes if node.text not in self.factors)
        return tuple(dict.fromkeys(n for node in nodes for n in counted_columns(node, self.kinds)))

    @property
    def notes(self) -> list[str]:
        """What a reader must know of how the columns were made, a sentence each."""
        calls = learning_calls(self.terms.nodes).items()
        notes = [note for text, call in calls if (note := call.note(self.learned[text]))]
        for call in (call for one in self.filters for call in bounded_calls(one.node)):
            notes.append(
                f"{call.text} has no value where {call.operand.text} is outside its {call.domain}, "
                "so such a row is not used and gets no prediction."
            )
        for name, factor in self._reduced.items():
            if factor.contrast:
                notes.append(
                    f"Column j of {name} is {CONTRASTS[factor.contrast].meaning}. The levels are "
                    f"{listing(factor.levels)}."
                )
        return list(dict.fromkeys(notes))

    def only(self, terms: Iterable[Term]) -> Design:
        """The design of a submodel, coded as R would code it."""
        kept = self.terms.only(terms)
        variables = {text: self.variables[text] for text in kept.variables}
        design = replace(self, terms=kept, variables=variables, widest=False)
        if self.absorbed:
            design = replace(design, absorbed=self.absorbed.take(self.positions_of(design)))
        return design

    def positions_of(self, submodel: Design) -> Ints:
        """Where a submodel's columns, and the response, stand among these."""
        return np.array([*(self.keys[key] for key in submodel.keys), self.width])


def truths_of(labels: Collection[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for truth, words in _TRUTHS.items():
        if len(meant := [label for label in labels if label.lower() in words]) == 1:
            spellings = (truth, truth.upper(), truth.title())
            found |= {text: meant[0] for text in spellings if text not in labels}
    return found
