"""What a question can vary: each number or factor of the data, whichever terms it enters."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
import polars as pl

from linmod.arrays import Floats
from linmod.design import Design
from linmod.design.variables import Factor, labelled_column
from linmod.errors import LinmodError, quoted, suggestion
from linmod.estimators.model import LinearModel
from linmod.formula.nodes import Name
from linmod.frozen import frozen
from linmod.io import Batch, Kind, frames
from linmod.io.column_type import ColumnRequest, number_labels
from linmod.io.dataset import open_dataset
from linmod.io.options import EVERY_NUMBER, ReadOptions
from linmod.transforms.factor import Among
from linmod.transforms.levels import MISSING, OTHER

_LOGICAL = {"FALSE": 0.0, "TRUE": 1.0}


class InputFigures(Protocol):
    """What a fit keeps of a column of the data."""

    @property
    def mean(self) -> float: ...
    @property
    def sd(self) -> float: ...
    @property
    def shares(self) -> Mapping[str, float]: ...


class TrainingFigures(Protocol):
    """What the questions need of `evaluation.fit.Training`, which stands above this layer."""

    @property
    def inputs(self) -> Mapping[str, InputFigures]: ...
    @property
    def weighted_means(self) -> Mapping[str, float]: ...
    @property
    def level_smearing(self) -> Mapping[str, Floats]: ...


@frozen
class Predictor:
    name: str
    column: str  # that takes its values in a batch
    kind: Kind  # of that column
    inputs: tuple[str, ...]  # the columns of the data that it comes from
    levels: tuple[str, ...] = ()  # none for a number
    variable: str | None = None  # the factor of the formula that has these levels

    @property
    def values(self) -> pl.Series:
        """What its column holds at each level."""
        return _cells(self.levels, self.kind)


def level_column(factor: Factor) -> str:
    """The name under which a batch holds a factor's levels, in place of what they come from."""
    return f"\0{_whole(factor)}"


def _whole(factor: Factor) -> str:
    """The factor whose level sets this one: itself, unless it picks some levels with among()."""
    return (factor.node.operand if isinstance(factor.node, Among) else factor.node).text


def _cells(labels: tuple[str, ...], kind: Kind) -> pl.Series:
    texts = pl.Series([None if label == MISSING else label for label in labels], dtype=pl.String)
    if kind == "logical":
        return texts.replace_strict(_LOGICAL, default=None, return_dtype=pl.Float64)
    return texts if kind == "text" else texts.cast(pl.Float64, strict=False)


def _seen(factor: Factor) -> tuple[str, ...]:
    """Its levels, without one that no row had and that only waits for unseen values."""
    waiting = factor.takes_unseen and not factor.pooled
    return tuple(level for level in factor.levels if not (waiting and level == OTHER))


def _own_column(factor: Factor) -> str | None:
    column = labelled_column(factor.node)
    return column.name if column else None


@frozen
class Predictors:
    """A factor that has its inputs to itself is set by level. All else is set in the data.

    Thus cut(x, 3) is a factor like any other, while in x + I(x > 3) the condition follows x,
    unless it is among the factors that are `asked` about. A part of a date is always set by level,
    so that in day + month(day) the season does not hang on where the mean day falls.
    """

    model: LinearModel
    training: TrainingFigures
    asked: tuple[str, ...] = ()

    @property
    def inputs(self) -> Mapping[str, InputFigures]:
        return self.training.inputs

    @property
    def design(self) -> Design:
        return self.model.design

    @property
    def fixed_by_effects(self) -> set[str]:
        """The columns that cannot change unless an absorbed effect does."""
        return {*self.design.terms.absorbed_columns, *self.design.absorbed.fixed_inputs}

    @cached_property
    def given(self) -> frozenset[str]:
        """The factors that are set by level."""
        uses = Counter(name for node in self.design.terms.nodes[1:] for name in node.inputs)
        found = set()
        for text, factor in self.design.factors.items():
            inputs, computed = factor.node.inputs, _own_column(factor) is None
            dated = all(self.design.kinds[name] in ("date", "timestamp") for name in inputs)
            if all(uses[name] == 1 for name in inputs) or (
                computed and (dated or _whole(factor) in self.asked)
            ):
                found.add(text)
        return frozenset(found)

    @cached_property
    def by_term(self) -> list[tuple[Predictor, ...]]:
        """The predictors of each term, and last those of the offsets."""
        design = self.design
        offsets = [name for node in design.terms.offsets for name in node.inputs]
        of = {text: self._of_variable(text) for text in design.variables}
        groups = [[one for text in term for one in of[text]] for term in design.terms.terms]
        groups.append([self._of_column(name) for name in offsets])
        return [tuple(dict.fromkeys(group)) for group in groups]

    @cached_property
    def terms(self) -> dict[Predictor, list[int]]:
        """Every predictor, in the order of the formula, with the terms that it enters."""
        found: dict[Predictor, list[int]] = {}
        for index, members in enumerate(self.by_term):
            for one in members:
                found.setdefault(one, []).append(index)
        order = {name: at for at, name in enumerate(self.design.inputs)}
        ranked = sorted(found, key=lambda one: min(map(order.__getitem__, one.inputs), default=0))
        return {one: found[one] for one in ranked}

    def partners(self, predictor: Predictor) -> list[Predictor]:
        """The other predictors that it shares a term with."""
        terms = [index for index in self.terms[predictor] if index < len(self.design.spans)]
        members = dict.fromkeys(one for index in terms for one in self.by_term[index])
        return [one for one in members if one != predictor]

    def variables(self, predictor: Predictor) -> list[str]:
        """The variables of the terms that it enters."""
        terms = self.design.terms.terms
        return [
            text for index in self.terms[predictor] if index < len(terms) for text in terms[index]
        ]

    def named(self, name: object) -> Predictor:
        """Find a predictor by its column, or as the formula spells it."""
        known = {one.name: one for one in self.terms}
        spelled = {Name(text).text: one for text, one in known.items()}
        spelled |= {one.variable: one for one in self.terms if one.variable}
        spelled = {text.replace(" ", ""): one for text, one in spelled.items()}
        if found := known.get(str(name)) or spelled.get(str(name).replace(" ", "")):
            return found
        hint = suggestion(str(name), known, "variables")
        raise LinmodError(f"The model has no variable {quoted(name)}. {hint}")

    def chosen(self, names: Iterable[object]) -> list[Predictor]:
        """The predictors of these names, or all of them if none is named."""
        return list(map(self.named, names)) or list(self.terms)

    def settings(self, at: object) -> dict[Predictor, pl.Series]:
        """What `at=` asks for: each predictor with its value, or its several values."""
        found = {}
        for name, values in listed_values(at).items():
            one = self.named(name)
            if not one.levels:
                found[one] = self.cells(one.name, values)
                continue
            labels = [as_level(value, one.levels) for value in values]
            if unknown := [label for label in labels if label not in one.levels]:
                hint = suggestion(unknown[0], one.levels, "levels")
                raise LinmodError(f"{one.name} has no level {quoted(unknown[0])}. {hint}")
            found[one] = one.values.gather(list(map(one.levels.index, labels)))
        return found

    def cells(self, column: str, values: Sequence[object]) -> pl.Series:
        """Values of a column of the data, read as new rows would be."""
        dataset = open_dataset({column: list(values)}, ReadOptions(not_na=(EVERY_NUMBER,)))
        table = dataset.load({column: ColumnRequest(self.design.kinds[column])}, observations=False)
        cells = pl.concat(table.map(lambda batch: batch.frame.get_column(column), "Reading rows"))
        if cells.null_count() or (cells.dtype.is_float() and not cells.is_finite().all()):
            raise LinmodError(f"at= needs values of {column}, and has {quoted(list(values))}.")
        return cells

    def shown(self, predictor: Predictor, values: pl.Series) -> list[str]:
        if not predictor.levels:
            return [self.label(predictor, value) for value in values]
        return [predictor.levels[predictor.values.to_list().index(value)] for value in values]

    def beyond_range(self, columns: Mapping[str, pl.Series]) -> Iterator[str]:
        for name, values in columns.items():
            if (ends := self.design.ranges.get(name)) and not values.is_between(*ends).all():
                one = Predictor(name, name, self.design.kinds[name], (name,))
                low, high = (self.label(one, end) for end in ends)
                yield f"{name} is set outside its training range, {low} to {high}."

    def _of_variable(self, text: str) -> list[Predictor]:
        inputs = self.design.variables[text].node.inputs
        if text not in self.given:
            return [self._of_column(name) for name in inputs]
        whole = _whole(self.design.factors[text])
        text, factor = next(one for one in self.design.factors.items() if _whole(one[1]) == whole)
        name = _own_column(factor) or whole
        return [Predictor(name, level_column(factor), "text", inputs, _seen(factor), text)]

    def _of_column(self, name: str) -> Predictor:
        kind = self.design.kinds[name]
        if text := self._own_factors.get(name):
            levels = _seen(self.design.factors[text])
            if self._levels(text, name, levels) == list(levels):
                return Predictor(name, name, kind, (name,), levels, text)
        if kind == "logical":
            return Predictor(name, name, kind, (name,), tuple(_LOGICAL))
        if kind == "number" and name in self.asked and self.has_two_values(name):
            ends = tuple(number_labels(pl.Series(self.design.ranges[name])))
            return Predictor(name, name, kind, (name,), ends)
        if kind != "text":
            return Predictor(name, name, kind, (name,))
        if name not in self.inputs:
            raise _too_old(f"the levels of {name}")
        return Predictor(name, name, kind, (name,), tuple(self.inputs[name].shares))

    @cached_property
    def _own_factors(self) -> dict[str | None, str]:
        return {_own_column(factor): text for text, factor in self.design.factors.items()}

    def mean(self, predictor: Predictor) -> float:
        """Its mean over the training rows that have a value. Only sampling weights weight it."""
        design, name = self.design, predictor.name
        if name in self.inputs:
            return self.training.weighted_means.get(name, self.inputs[name].mean)
        column = design.keys.get(((Name(name).text, 0),))
        if column is None or not self.model.has_plain_means:
            raise _too_old(f"the mean of {name}")
        return float(self.model.means[column])

    def has_two_values(self, name: str) -> bool:
        """Whether a number has two values. Only then is its spread the widest that can be."""
        if name not in self.inputs:
            return False
        (low, high), seen = self.design.ranges[name], self.inputs[name]
        widest = (seen.mean - low) * (high - seen.mean)
        return low < high and math.isclose(seen.sd**2, widest, rel_tol=1e-9)

    def sd(self, predictor: Predictor) -> float:
        return self.inputs[predictor.name].sd if predictor.name in self.inputs else math.nan

    def shares(self, predictor: Predictor) -> Floats | None:
        """Each level's share of the training rows, where the model keeps that."""
        name = predictor.inputs[0] if len(predictor.inputs) == 1 else ""
        if name not in self.inputs or not (shares := self.inputs[name].shares):
            return None
        if predictor.variable is None:
            return np.array([shares.get(level, 0.0) for level in predictor.levels])
        totals: defaultdict[str | None, float] = defaultdict(float)
        levels = self._levels(predictor.variable, name, tuple(shares))
        for level, share in zip(levels, shares.values(), strict=True):
            totals[level] += share
        found = np.array([totals[level] for level in predictor.levels])
        return np.asarray(found / found.sum()) if found.any() else None

    def _levels(self, factor: str, column: str, labels: tuple[str, ...]) -> list[str | None]:
        """The levels of a factor of one column, where that holds these labels."""
        cells = _cells(labels, self.design.kinds[column]).rename(column)
        rows = self.design.evaluator(Batch(cells.to_frame(), np.arange(len(cells)), ""))
        own = self.design.factors[factor]
        return [own.levels[code] if code >= 0 else None for code in own.codes(rows)]

    def label(self, predictor: Predictor, value: float) -> str:
        """A number as a reader knows it, which for a date is not a count of days."""
        if predictor.kind == "number":
            return f"{value:z.7g}"
        cell = pl.Series(predictor.column, [round(value)], dtype=pl.Float64)
        rows = self.design.evaluator(Batch(cell.to_frame(), np.arange(1), ""))
        return str(rows.label(Name(predictor.column))[0])


def _too_old(what: str) -> LinmodError:
    return LinmodError(
        f"This needs {what}, which a model file of format 1 does not hold. Fit the model again."
    )


def listed_values(at: object) -> dict[str, list[object]]:
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise LinmodError('at= takes values by their variables, as in at={"age": 50}.')
    found = {
        name: list(one) if isinstance(one, Iterable) and not isinstance(one, str) else [one]
        for name, one in at.items()
    }
    if empty := [name for name, values in found.items() if not values]:
        raise LinmodError(f"at= has no value for {empty[0]}. Give one, or leave it out.")
    return found


def as_level(value: object, levels: Sequence[str]) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).upper() if "TRUE" in levels else str(int(value))
    return frames.label(value)
