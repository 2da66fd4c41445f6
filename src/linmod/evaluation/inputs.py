"""What each input was like in some rows, so that new rows can be set beside the training rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from linmod import limits
from linmod.arrays import Floats
from linmod.design import Design, Encoded
from linmod.estimators.model import LinearModel
from linmod.formula.nodes import Name
from linmod.io import Batch
from linmod.transforms.levels import OTHER


@dataclass(frozen=True)
class Input:
    """Of the rows that have a value, and not weighted."""

    n: int
    mean: float = math.nan
    sd: float = math.nan  # divided by n
    shares: Mapping[str, float] = field(default_factory=dict)  # for labels, and TRUE and FALSE


@dataclass(frozen=True)
class InputTally:
    moments: dict[str, tuple[int, float, float]]  # count, mean, and the sum of squares about it
    counts: dict[str, Counter[str]]

    @classmethod
    def of(cls, design: Design, names: Sequence[str], batch: Batch) -> InputTally:
        tally = cls({}, {})
        for name in names:
            if design.kinds[name] in ("text", "logical"):
                labels = design.evaluator(batch).label(Name(name)).drop_nulls().rename("label")
                tally.counts[name] = Counter(dict(labels.value_counts().iter_rows()))
            else:
                values = batch.numbers(name)
                values = values if np.isfinite(values.sum()) else values[np.isfinite(values)]
                mean = float(values.mean()) if len(values) else 0.0
                about = values - mean
                tally.moments[name] = (len(values), mean, float(about @ about))
        return tally

    def merge(self, other: InputTally) -> InputTally:
        moments = {}
        for name, (n, mean, squares) in self.moments.items():
            m, theirs, more = other.moments[name]
            gap, share = theirs - mean, m / max(n + m, 1)
            moments[name] = (n + m, mean + gap * share, squares + more + gap * gap * n * share)
        return InputTally(moments, {n: own + other.counts[n] for n, own in self.counts.items()})

    def inputs(self, design: Design) -> dict[str, Input]:
        found = {
            name: Input(n, mean, math.sqrt(squares / n)) if n else Input(0)
            for name, (n, mean, squares) in self.moments.items()
        }
        for name, counts in self.counts.items():
            found[name] = Input(counts.total(), shares=_shares(design, name, counts))
        return found


def _shares(design: Design, name: str, counts: Counter[str]) -> dict[str, float]:
    """Labels that the model pools stay pooled, so that its file does not name them."""
    pooling = [one for one in design.factors.values() if one.pooled and name in one.node.inputs]
    ranked = sorted(counts, key=lambda label: (-counts[label], label))
    pools = [set(one.levels) for one in pooling]
    named = [label for label in ranked if all(label in levels for levels in pools)]
    kept, total = (
        Counter({label: counts[label] for label in named[: limits.COLUMNS]}),
        counts.total(),
    )
    kept += Counter({OTHER: total - kept.total()})
    return {label: kept[label] / total for label in sorted(kept)}


def inputs_in_summary(model: LinearModel) -> dict[str, Input]:
    """Those that are columns of the design as they stand, and so need no look at the rows."""
    design, found = model.design, {}
    if design.weights or design.absorbed or not design.intercept:
        return {}
    means, sds = model.means.tolist(), (model.column_lengths / math.sqrt(model.n)).tolist()
    for term, span in zip(design.terms.terms, design.spans, strict=True):
        node = design.variables[term[0]].node
        if len(term) == len(span) == 1 and isinstance(node, Name) and term[0] not in design.factors:
            found[node.name] = Input(model.n, means[span.start], sds[span.start])
    return found


def term_sums(model: LinearModel, encoded: Encoded) -> Floats:
    """Per term, the weighted sum over these rows of what it adds to the prediction."""
    block, weights = encoded.block, encoded.root_weights**2
    sums = np.zeros(block.width)
    for index, position in enumerate(block.positions):
        sums[position] = block.column(index, slice(None)) @ weights
    for group in block.grouped:
        values = weights if group.values is None else weights * group.values
        sums[group.positions] = np.bincount(group.codes, values, len(group.positions) + 1)[:-1]
    return by_term(model, sums)


def by_term(model: LinearModel, columns: Floats) -> Floats:
    products = columns[: model.design.width] * model.estimates
    return np.array([products[span.start : span.stop].sum() for span in model.design.spans])
