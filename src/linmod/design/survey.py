"""The first pass of a fit: which rows are used, their levels and ranges, and what never varies."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from linmod import limits, seeded
from linmod.arrays import EPS, SHORT, Floats, Mask
from linmod.design.encoding import not_finite
from linmod.design.learning import Filter, passing
from linmod.design.variables import Factor, Numeric, Variable
from linmod.errors import ColumnError, LinmodError, quoted
from linmod.formula import Terms
from linmod.formula.nodes import Name, Node
from linmod.frozen import frozen
from linmod.io import Batch, Kind, Table
from linmod.transforms import Evaluator, Learned
from linmod.transforms.kinds import required_columns
from linmod.transforms.lags import earlier_columns
from linmod.transforms.levels import MISSING

# A quarter of float32's spacing: with the rank rule's margin, a few units in the last place.
FLOAT32_EPS = 2.0**-25
# Between these sizes float64's rounding rivals a unit, and yet whole numbers are no accident of it.
_LARGE_WHOLE = (2.0**40, 2.0**51)


@frozen
class SurveyRequest:
    """What a survey has to look at."""

    numerics: Sequence[Node]
    factors: Mapping[str, tuple[Node, int]]  # each with the most levels that it may have
    kinds: Mapping[str, Kind]
    learned: Mapping[str, Learned]
    required: Sequence[str]
    weights: str | None
    float32: frozenset[str]
    filters: Sequence[Filter] = ()
    intercept: bool = False
    rounding: Mapping[str, float] = field(default_factory=dict)  # of columns of cut decimals


@dataclass
class Survey:
    used: list[int]  # rows per partition
    gaps: Counter[str] = field(default_factory=Counter)  # dropped rows that lack each column
    weightless: int = 0
    dropped_key: int = 0
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    inexact: dict[str, float] = field(
        default_factory=dict
    )  # columns coarser than float64, with eps
    levels: dict[str, Counter[str]] = field(default_factory=dict)
    # Per numeric variable: rows with a gap, rows with a value, then each column's sum.
    sums: dict[str, Floats] = field(default_factory=dict)
    # Per computed variable: its squared length, then that of its change with each input.
    noise: dict[str, Floats] = field(default_factory=dict)
    filtered: Counter[Filter] = field(default_factory=Counter)  # rows that each filter drops
    whole: set[str] = field(default_factory=set)  # columns that hold only large whole numbers

    def merge(self, other: Survey, request: SurveyRequest) -> Survey:
        ranges = dict(self.ranges)
        for name, (low, high) in other.ranges.items():
            before = ranges.get(name, (low, high))
            ranges[name] = (min(low, before[0]), max(high, before[1]))
        levels = {text: self.levels[text] + counts for text, counts in other.levels.items()}
        for text, counts in levels.items():
            _check_levels(text, len(counts), request)
        return Survey(
            self.used + other.used,
            self.gaps + other.gaps,
            self.weightless + other.weightless,
            self.dropped_key + other.dropped_key,
            ranges,
            self.inexact | other.inexact,
            levels,
            {text: self.sums[text] + sums for text, sums in other.sums.items()},
            {text: self.noise[text] + noise for text, noise in other.noise.items()},
            self.filtered + other.filtered,
            {
                name
                for name in self.whole | other.whole
                if all(name in one.whole or name not in one.ranges for one in (self, other))
            },
        )

    def eps_of(self, node: Node) -> float:
        if isinstance(node, Name) and node.name in self.whole and node.name not in self.inexact:
            # They are exact, so only arithmetic on their distances from the mean is rounded.
            low, high = self.ranges[node.name]
            return EPS * min(1.0, 4 * max(high - low, 1.0) / max(-low, high))
        if isinstance(node, Name):
            return max(self.inexact.get(node.name, 0.0), EPS)
        own = [max(self.inexact.get(name, 0.0), EPS) for name in node.inputs]
        if node.text not in self.noise:
            return max(own, default=EPS)
        length, *changes = np.sqrt(self.noise[node.text])
        return max(EPS, float(np.dot(own, changes) / length)) if 0 < length < np.inf else EPS


def usable(required: Sequence[str], weights: str | None, batch: Batch) -> Mask:
    keep = np.ones(batch.size, dtype=bool)
    for name in required:
        if (gaps := batch.missing(name)) is not None:
            keep &= ~gaps
    return keep & (batch.numbers(weights) != 0) if weights else keep


def check_weights(name: str, batch: Batch) -> None:
    weights = batch.numbers(name)
    if (bad := (weights < 0) | np.isinf(weights)).any():
        index = int(bad.argmax())
        raise LinmodError(
            f"The weights in '{name}' cannot be negative or infinite, but {batch.where(index)} "
            f"has {weights[index]:g}. Correct it, or give the row a weight of 0 to leave it out."
        )


def survey(request: SurveyRequest, batch: Batch) -> Survey:
    result = Survey([batch.size], inexact=dict(request.rounding))
    ranges = _ranges(request, batch)
    suspects = [
        name for name in request.required if name not in ranges or math.isnan(ranges[name][0])
    ]
    if request.weights:
        check_weights(request.weights, batch)
    keep = usable(suspects, request.weights, batch)
    for one in request.filters:
        passed = passing([one], Evaluator(batch, request.kinds, request.learned))
        own = ~passed & usable(() if one.takes_gaps else required_columns(one.node), None, batch)
        result.filtered += Counter({one: int(own.sum())})
        keep &= passed
    if not keep.all():
        gaps = {name: batch.missing(name) for name in suspects}
        result.gaps = Counter({n: int(rows.sum()) for n, rows in gaps.items() if rows is not None})
        result.weightless = (
            int((batch.numbers(request.weights) == 0).sum()) if request.weights else 0
        )
        hashes = seeded.uniform(batch.start + np.flatnonzero(~keep), 0) * 2**24
        result.dropped_key = int(hashes.astype(np.int64).sum())
        batch = batch.filter(keep)
        result.used, ranges = [batch.size], _ranges(request, batch)
    _record_ranges(result, ranges, request, batch)
    evaluator = Evaluator(batch, request.kinds, request.learned)
    required = set(request.required)
    for node in request.numerics:
        if not (isinstance(node, Name) and node.name in required):
            _survey_numeric(result, node, evaluator)
    for text, (node, _) in request.factors.items():
        result.levels[text] = _count_levels(node, evaluator, request)
    return result


def _ranges(request: SurveyRequest, batch: Batch) -> dict[str, tuple[float, float]]:
    """NaN for a column with a gap: one reading serves both questions."""
    names = [name for name, kind in request.kinds.items() if kind != "text"]
    columns = list(map(batch.numbers, names))
    ends: list[tuple[float, float]] = []
    for some in [np.array(columns)] if batch.size <= SHORT and names else columns:
        found = some.min(-1, initial=np.inf), some.max(-1, initial=-np.inf)
        ends += zip(*(np.ravel(one).tolist() for one in found), strict=True)
    return dict(zip(names, ends, strict=True))


def _record_ranges(
    result: Survey, ranges: Mapping[str, tuple[float, float]], request: SurveyRequest, batch: Batch
) -> None:
    for name, (low, high) in ranges.items():
        values = batch.numbers(name) if math.isnan(low) or name in request.float32 else None
        if values is not None:
            values = values[~np.isnan(values)]
            low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
            if name in request.float32 and ((values % 1 != 0) | (np.abs(values) > 2**24)).any():
                result.inexact[name] = FLOAT32_EPS
        if low <= high:
            if math.isinf(low) or math.isinf(high):
                raise not_finite(Name(name), batch, int(np.isinf(batch.numbers(name)).argmax()))
            result.ranges[name] = (float(low), float(high))
            large = _LARGE_WHOLE[0] <= max(low, -high) and max(-low, high) <= _LARGE_WHOLE[1]
            if large and request.intercept and not (batch.numbers(name) % 1 > 0).any():
                result.whole.add(name)


def _survey_numeric(result: Survey, node: Node, evaluator: Evaluator) -> None:
    columns, gaps = evaluator.columns(node), evaluator.missing(node)
    present = columns if gaps is None else list(np.where(gaps, 0.0, columns))
    sums = [column.sum() for column in present]
    if not np.isfinite(sums).all() and (bad := ~np.isfinite(present).all(axis=0)).any():
        raise not_finite(node, evaluator.batch, int(bad.argmax()))
    absent = 0 if gaps is None else gaps.sum()
    result.sums[node.text] = np.array([absent, evaluator.batch.size - absent, *sums])
    if not isinstance(node, Name):
        changes = [evaluator.inherited_noise(node, name, columns) for name in node.inputs]
        result.noise[node.text] = np.array([sum(x @ x for x in present), *np.square(changes)])


def _count_levels(node: Node, evaluator: Evaluator, request: SurveyRequest) -> Counter[str]:
    labels, gaps = evaluator.label(node), evaluator.missing(node)
    if labels.null_count():
        bad = labels.is_null().to_numpy() & (True if gaps is None else ~gaps)
        if bad.any():
            raise not_finite(node, evaluator.batch, int(bad.argmax()))
    table = labels.fill_null(MISSING).rename("level").value_counts()
    _check_levels(node.text, table.height, request)
    return Counter(dict(table.iter_rows()))


def _check_levels(text: str, count: int, request: SurveyRequest) -> None:
    most = request.factors[text][1]
    if count > most:
        column = "".join(Name(name).text for name in request.factors[text][0].sources[:1])
        remedy = f", absorb it as in y ~ x | {column}"
        remedy += f", or pool its rare levels with lump({text}, 10) or lump=10"
        problem = (
            f"{text} has more than {most:,} levels, which is the limit. "
            f"Leave it out{remedy if most == limits.COLUMNS else ' or use coarser groups'}."
        )
        raise ColumnError({next(iter(request.factors[text][0].sources), text): problem})


def without(terms: Terms, variables: Collection[str]) -> Terms:
    trimmed = (tuple(name for name in term if name not in variables) for term in terms.terms)
    return terms.only(sorted(dict.fromkeys(filter(None, trimmed)), key=len))


def lone_in_table(
    terms: Terms, request: SurveyRequest, found: Survey, table: Table
) -> dict[str, str]:
    """Of the variables that dropped rows, those with no value or one level in the whole table.

    These are looked for first, as their gaps can make another variable seem lone.
    """
    lone, suspects = {}, []
    for text, node in terms.variables.items() if found.gaps else ():
        gaps = max((found.gaps[name] for name in required_columns(node)), default=0)
        if gaps == table.height and not earlier_columns([node]):  # that lag is a mistake
            lone[text] = "it is missing in every row"
        elif gaps and text in request.factors and len(found.levels[text]) < 2 and terms.intercept:
            suspects.append(node)
    if suspects:
        seen = table.reduce(partial(_two_levels, suspects, request), _merge, "Surveying")
        for node, levels in zip(suspects, seen, strict=True):
            if len(levels) == 1:
                lone[node.text] = f"it has one level, {quoted(min(levels))}"
    return lone


def _two_levels(nodes: Sequence[Node], request: SurveyRequest, batch: Batch) -> list[set[str]]:
    rows = Evaluator(batch, request.kinds, request.learned)
    return [set(rows.label(node).drop_nulls().unique().head(2)) for node in nodes]


def _merge(left: list[set[str]], right: list[set[str]]) -> list[set[str]]:
    return [one | other for one, other in zip(left, right, strict=True)]


def lone_in_rows_used(
    terms: Terms, variables: Mapping[str, Variable], found: Survey
) -> dict[str, str]:
    lone = {}
    factors = [one for one in variables.values() if isinstance(one, Factor)]
    # Without an intercept, a factor's only level may be what stands in for one.
    needed = not terms.intercept and all(len(one.levels) == 1 for one in factors)
    for text, variable in variables.items():
        if isinstance(variable, Numeric):
            if variable.fill and not found.sums[text][1]:
                lone[text] = "it is missing in every row used"
        elif len(variable.levels) == 1 and not needed:
            lone[text] = f"it has one level in the rows used, {quoted(variable.levels[0])}"
    return lone
