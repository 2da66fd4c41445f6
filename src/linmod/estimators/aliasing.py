"""What each aliased column repeats."""

import math
from collections.abc import Iterator

import numpy as np

from linmod.arrays import Floats
from linmod.errors import listing
from linmod.estimators.model import LinearModel
from linmod.linalg import Solution
from linmod.linalg.factor import RANK_MARGIN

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
