"""Columns that others repeat, exactly or nearly, and the coefficients left unidentified.

In y ~ female + factor(person), the last person's column is the one that is aliased. The coefficient
of female is then the difference between two people, and its t value is no finding.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from linmod.arrays import Floats
from linmod.errors import listing
from linmod.estimators.model import LinearModel
from linmod.linalg import Solution
from linmod.linalg.factor import RANK_MARGIN, invert_upper, triangle_of

_MOST_PARTS = 8


def aliases(model: LinearModel) -> dict[str, str | None]:
    """Each aliased column with what it repeats, such as "gross - cost"."""
    names = model.design.names
    if not len(model.aliased) or not model.df_residual:
        return dict.fromkeys(names[column] for column in model.aliased)
    solution = model.inference.bread
    means, found, own = solution.means[:-1], {}, _own_lengths(solution)
    for column, weights, noise in relations(solution):
        parts = [(float(weights[k]), names[k]) for k in np.flatnonzero(weights)]
        if model.design.intercept:
            constant = float(means[column] - weights @ means)
            # The weights are known only to the noise, and the means magnify that.
            slack = noise * (1 + np.abs(means[weights != 0]) @ (1 / own[weights != 0]))
            if abs(constant) > max(slack, 100 * noise / math.sqrt(solution.weight)) or not parts:
                parts.insert(0, (constant, ""))
        found[names[column]] = _sum_text(parts)
        if absorbed := model.design.absorbed:
            varying = [part for part in parts if part[1]]
            lead = f"{_sum_text(varying)} + " if varying else ""
            found[names[column]] = f"{lead}an effect of {listing(absorbed.counts)}"
    return dict(found)


def _own_lengths(solution: Solution) -> Floats:
    with np.errstate(divide="ignore"):
        own = 1 / np.linalg.norm(solution.inverse_cholesky, axis=1)
    own[solution.aliased] = own[0] = 0.0
    return np.asarray(own)


def relations(solution: Solution) -> Iterator[tuple[int, Floats, float]]:
    """Each aliased column, its weights on the others, and the rounding noise of their sum.

    A column counts where the others could not make up for it within that noise.
    """
    own = _own_lengths(solution)
    for column, relation in zip(solution.aliased.tolist(), solution.relations(), strict=True):
        noise = float(RANK_MARGIN * np.abs(relation) @ solution.noise[:-1])
        yield column, np.where(np.abs(relation) * own > noise, -relation, 0.0), noise


def _sum_text(parts: list[tuple[float, str]]) -> str:
    words = []
    for value, name in parts[:_MOST_PARTS]:
        size = f"{abs(value):.6g}"
        product = name if size == "1" and name else f"{size} * {name}" if name else size
        words.append(("- " if value < 0 else "+ ") + product)
    if len(parts) > _MOST_PARTS:
        words.append(f"+ {len(parts) - _MOST_PARTS} more")
    text = " ".join(words).removeprefix("+ ")
    return "-" + text[2:] if text.startswith("- ") else text or "0"


class Inflation:
    """Columns are measured from their means wherever the model holds a constant.

    Without an intercept it may still: a factor with a column for each level adds up to one. The
    first of those columns then stands in for the intercept.
    """

    def __init__(self, model: LinearModel) -> None:
        estimated, constant = model.estimated.tolist(), constant_columns(model)
        self.centred = bool(constant)
        self.columns = [column for column in estimated if column not in constant[:1]]
        triangle = model.inference.bread.triangle
        square = triangle[:, self.columns]
        if constant:
            ones = triangle[:, constant].sum(axis=1, keepdims=True)
            square = np.hstack([ones, square])
            square = (square if model.design.intercept else triangle_of(square))[1:, 1:]
        self._square, self._duals = square, invert_upper(square).T
        self._place = {column: index for index, column in enumerate(self.columns)}

    def log_of(self, columns: Sequence[int], ignoring: Sequence[int] = ()) -> float:
        """The log of the factor for some of `self.columns`, were others not in the model."""
        own, others = ([self._place[column] for column in some] for some in (columns, ignoring))
        vectors = (self._square[:, own], self._duals[:, others + own])
        volumes = (triangle_of(one).diagonal()[-len(own) :] for one in vectors)
        return 2 * sum(float(np.log(np.abs(one)).sum()) for one in volumes)


def constant_columns(model: LinearModel) -> list[int]:
    """Estimated columns whose sum is the same in every row."""
    design, estimated = model.design, set(model.estimated.tolist())
    if design.intercept:
        return [0]
    for term, flags, span in zip(design.terms.terms, design.coding, design.spans, strict=True):
        all_cells = not any(flags) and all(name in design.factors for name in term)
        low, high = design.ranges.get(":".join(term), (0, 1))
        if (all_cells or low == high) and estimated >= set(span):
            return list(span)
    return []


def not_identified(model: LinearModel) -> dict[str, str]:
    """Each such column, estimated or aliased, with the widest term of factors tied to it."""
    if not (len(model.aliased) and model.df_residual and model.design.factors):
        return {}
    design, found, constant = model.design, {}, constant_columns(model)
    terms, widths = design.terms.terms, [len(span) for span in design.spans]
    term_of = np.repeat(np.arange(-1, len(terms)), [1, *widths])
    for aliased, weights, _ in relations(model.inference.bread):
        if (
            constant
            and aliased not in constant
            and np.allclose(weights[constant], weights[constant[0]])
        ):
            weights[constant] = 0.0  # together they are only the intercept
        columns = [aliased, *np.flatnonzero(weights).tolist()]
        involved = sorted(set(term_of[columns].tolist()))
        factors = [at for at in involved if at >= 0 and set(terms[at]) <= design.factors.keys()]
        if not factors:
            continue
        widest = max(factors, key=lambda at: (widths[at], at))
        for column in filter(None, columns):
            own = terms[term_of[column]]
            # An empty cell ties an interaction to its own margins, which is another matter.
            if set(own).isdisjoint(terms[widest]) and widths[widest] > 1:
                found[column] = design.terms.labels[widest]
    return {design.names[column]: found[column] for column in sorted(found)}


def absorbed_columns(model: LinearModel) -> list[str]:
    """Those that the effects after | leave nothing of."""
    pairs = zip(model.design.names[1:], model.design.absorbed.slack, strict=False)
    return [name for name, slack in pairs if slack]
