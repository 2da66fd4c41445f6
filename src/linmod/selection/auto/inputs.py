"""What a model may be made from, and a sample of rows whose size does not grow with the table."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from linmod import limits, seeded
from linmod.arrays import Floats, Ints, Mask
from linmod.design import Design, Sample
from linmod.design.variables import Factor, Numeric, Variable
from linmod.errors import LinmodError, option
from linmod.estimators.prediction import never_negative
from linmod.formula.nodes import Constant, Name, Node
from linmod.frozen import frozen, replace
from linmod.io import Batch
from linmod.resampling.groups import seeded_share
from linmod.resampling.splitters import Splitter
from linmod.selection.trace import Leak
from linmod.transforms import Transform, parse_term
from linmod.transforms.levels import OTHER

Input = Node | Factor  # a number, or a factor with the levels of all the rows

_SAMPLE_CELLS = 400_000  # rows times inputs
_FEWEST_SAMPLED, _MOST_SAMPLED = 4_000, 6_000
_MONTHS = tuple("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split())  # noqa: SIM905
_IN_WORDS = {"is.na": "gaps in", "month": "month of", "wday": "weekday of", "hour": "hour of"}
_WEEKDAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat")
_ALL_BUT = 0.98
_FEWEST_ROWS = 20


def inputs_of(sample: Sample) -> list[Input]:
    """The formula's variables, an indicator for each one's gaps, and the parts of each date."""
    design = sample.design
    _check_formula(design)
    found: dict[str, Input] = {}
    for text, variable in design.variables.items():
        found[text] = variable if isinstance(variable, Factor) else variable.node
        if isinstance(variable, Numeric):
            if variable.fill:
                gaps = Factor(parse_term(f"is.na({text})"), ("FALSE", "TRUE"))
                found[gaps.node.text] = gaps
            found |= {node_of(part).text: part for part in _calendar(variable.node, sample)}
    return list(found.values())


def design_of(inputs: Sequence[Input], given: Design) -> Design:
    """The design that has a term for each input, as it stands."""
    variables: dict[str, Variable] = {
        node_of(one).text: one
        if isinstance(one, Factor)
        else given.variables.get(one.text) or Numeric(one, fill=(0.0,))
        for one in inputs
    }
    nodes = {text: one.node for text, one in variables.items()}
    terms = replace(given.terms, terms=tuple((text,) for text in nodes), variables=nodes)
    variables |= {
        text: replace(one, takes_gaps=True, takes_unseen=True, levels=(*one.levels, OTHER))
        for text, one in variables.items()
        if isinstance(one, Factor) and text not in given.variables
    }
    return replace(given, terms=terms, variables=variables, most_columns=limits.WIDE_COLUMNS)


def node_of(one: Input) -> Node:
    return one.node if isinstance(one, Factor) else one


def marks_gaps(node: Node) -> bool:
    return isinstance(node, Transform) and node.function == "is.na"


def name_of(one: Input) -> str:
    """An input's name for a reader. Those that `inputs_of` adds are named in words."""
    node = node_of(one)
    if not (isinstance(node, Transform) and node.function in _IN_WORDS):
        return node.text
    inner = node.operand
    zoned = isinstance(inner, Transform) and inner.function == "with_tz"
    source = inner.operand if isinstance(inner, Transform) and zoned else inner
    return f"{_IN_WORDS[node.function]} {source.text}"


def _check_formula(design: Design) -> None:
    if not design.intercept:
        raise LinmodError("auto always fits an intercept. Leave the 0 or -1 out of the formula.")
    for offset in design.terms.offsets if never_negative(design) else ():
        if any(isinstance(one, Transform) and one.function == "log" for one in offset.walk()):
            raise LinmodError(
                f"auto would add {offset.text} to {design.terms.response.text} in its own units, "
                f"and not as an exposure. Use fit with {option('family', 'poisson')}, or model "
                "the rate, with the exposure as weights=."
            )
    for term in design.terms.terms:
        if len(term) > 1:
            raise LinmodError(
                f"auto finds interactions itself. Write {' + '.join(term)} in place of "
                f"{':'.join(term)}, or choose among your own terms with select."
            )
    for text, variable in design.variables.items():
        node = variable.node
        if isinstance(variable, Numeric) and isinstance(node, Transform) and not node.nests:
            raise LinmodError(
                f"auto finds curves itself. Write {node.operand.text} in place of {text}."
            )


def _calendar(node: Node, sample: Sample) -> Iterator[Input]:
    kind = sample.design.kinds[node.name] if isinstance(node, Name) else None
    if not (isinstance(node, Name) and kind in ("date", "timestamp")):
        return
    moment = node.text
    if zone := sample.table.types[node.name].zone:
        moment = f"with_tz({moment}, {Constant(zone if zone[0].isalpha() else 'UTC').text})"
    yield Factor(parse_term(f"month({moment}, label = TRUE)"), _MONTHS)
    yield Factor(parse_term(f"wday({moment}, label = TRUE)"), _WEEKDAYS)
    if kind == "timestamp":
        yield parse_term(f"hour({moment})")


@frozen
class Rows:
    """The sample, and each fold's extremes over all its rows."""

    values: Floats  # inputs x rows: a number or a level's index; NaN at a gap or a pooled level
    response: Floats  # less any offset
    weights: Floats
    folds: Ints
    lows: Floats  # folds x (inputs and the response)
    highs: Floats
    binary: bool  # whether every row's response is 0 or 1, with no offset

    @classmethod
    def of(cls, sample: Sample, inputs: Sequence[Input], splitter: Splitter) -> Rows:
        size = np.clip(_SAMPLE_CELLS // max(len(inputs), 1), _FEWEST_SAMPLED, _MOST_SAMPLED)
        task = partial(_rows, sample.design, inputs, splitter, float(size / sample.table.height))
        rows = sample.table.reduce(task, cls.merge, "Sampling")
        return replace(rows, binary=rows.binary and bool(np.ptp(rows.response)))

    def merge(self, other: Rows) -> Rows:
        return Rows(
            np.hstack([self.values, other.values]),
            np.append(self.response, other.response),
            np.append(self.weights, other.weights),
            np.append(self.folds, other.folds),
            np.fmin(self.lows, other.lows),
            np.fmax(self.highs, other.highs),
            self.binary and other.binary,
        )

    @property
    def size(self) -> int:
        return len(self.response)

    def only(self, kept: Mask) -> Rows:
        """Some of the rows, with their weights brought to a mean of 1."""
        return replace(
            self,
            values=self.values[:, kept],
            response=self.response[kept],
            weights=self.weights[kept] / self.weights[kept].mean(),
            folds=self.folds[kept],
        )

    def of_folds(self, folds: Sequence[int]) -> Rows:
        """The rows of some folds, with the extremes of those folds alone."""
        return replace(
            self.only(np.isin(self.folds, folds)),
            lows=np.fmin.reduce(self.lows[list(folds)], keepdims=True),
            highs=np.fmax.reduce(self.highs[list(folds)], keepdims=True),
        )


def _rows(
    design: Design, inputs: Sequence[Input], splitter: Splitter, share: float, batch: Batch
) -> Rows:
    evaluator, folds, taken = (
        design.evaluator(batch),
        splitter.folds(batch),
        seeded_share(batch, share),
    )
    response = evaluator.number(design.terms.response)
    response = response - sum(evaluator.number(node) for node in design.terms.offsets)

    def column(one: Input) -> Floats:
        if not isinstance(one, Factor):
            return evaluator.number(one)
        codes = one.codes(evaluator)
        pooled = one.levels.index(OTHER) if OTHER in one.levels else -1
        return np.where((codes < 0) | (codes == pooled), np.nan, codes)

    lows, highs = np.full((2, len(splitter.labels), len(inputs) + 1), np.nan)
    order = np.argsort(folds.astype(np.int16), kind="stable")
    present, starts = np.unique(folds[order], return_index=True)
    sampled = []
    for index, values in enumerate(itertools.chain(map(column, inputs), [response])):
        by_fold = values[order]
        lows[present, index] = np.fmin.reduceat(by_fold, starts)
        highs[present, index] = np.fmax.reduceat(by_fold, starts)
        sampled.append(values[taken])
    weights = batch.numbers(design.weights)[taken] if design.weights else np.ones(taken.sum())
    binary = not design.terms.offsets and bool(((response == 0) | (response == 1)).all())
    return Rows(np.array(sampled)[:-1], sampled[-1], weights, folds[taken], lows, highs, binary)


def likely_leaks(inputs: Sequence[Input], rows: Rows) -> tuple[Leak, ...]:
    """The inputs that are all but a function of the response.

    In the order of the response, such an input hardly changes from one row to the next.
    """
    # Ties are shuffled, or a column that only follows the order of the file would pass for one.
    order = np.lexsort((seeded.uniform(np.arange(rows.size), 0), rows.response))
    response, leaks = rows.response[order], []
    for one, values in zip(inputs, rows.values[:, order], strict=True):
        present = ~np.isnan(values)
        x, y = values[present], response[present]
        if len(x) >= _FEWEST_ROWS and np.ptp(x) and np.ptp(y):
            share = _of_levels(x) if isinstance(one, Factor) else _of_numbers(x, y)
            if share >= _ALL_BUT:
                leaks.append(Leak(node_of(one).text, share))
    return tuple(leaks)


def _of_levels(codes: Floats) -> float:
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    changes = np.count_nonzero(np.diff(codes))
    unavoidable = min(len(shares) - 1, len(codes) // 10)
    by_chance = (1 - float(shares @ shares)) * len(codes)
    return 1 - max(int(changes) - unavoidable, 1) / by_chance


def _of_numbers(x: Floats, y: Floats) -> float:
    """By von Neumann's ratio of the ranks; or by correlation, where the ranks bear that out."""
    _, places, counts = np.unique(x, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[places]
    smooth = float(1 - np.mean(np.diff(ranks) ** 2) / (2 * ranks.var()))
    return max(smooth, float(np.corrcoef(x, y)[0, 1] ** 2) if smooth > 0.7 else 0.0)
