"""The effects after `|`, each as a table of its levels."""

import re
from typing import Any

from linmod import limits
from linmod.arrays import Floats
from linmod.design.absorbed import FixedEffect
from linmod.design.design import Design
from linmod.errors import LinmodError, listing
from linmod.export.expression import ZERO, Expr, lookup
from linmod.export.translator import Translator, refusal
from linmod.formula.terms import crossed_parts

_BY_HAND = "Store absorbed_effects() as a table, and join it to the rows"


def effects(design: Design, weights: Floats, rows: Translator) -> list[Expr]:
    """For each, a weighted sum of its parts of the columns and, last, of the response."""
    absorbed = design.absorbed
    if not absorbed.connected:
        names = listing(absorbed.counts)
        raise LinmodError(
            f"The effects of {names} cannot be exported, as the rows do not connect all their "
            "levels. Write them as factor() terms."
        )
    return [_by_level(rows, one, (weights @ one.parts).tolist()) for one in absorbed.effects]


def _by_level(rows: Translator, effect: FixedEffect, values: list[float]) -> Expr:
    node, levels = effect.node, effect.levels.values
    if len(levels) > limits.COLUMNS:
        raise refusal(node, f"it has more than {limits.COLUMNS:,} levels. {_BY_HAND}")
    if levels.dtype.is_float():
        return lookup(rows.number(node).value, dict(zip(levels, values, strict=True)))
    if len(parts := crossed_parts(node)) == 1:
        return rows.looked_up(node, dict(zip(levels, values, strict=True)))
    cell, cells = ZERO, [0.0] * len(levels)
    for part, labels in zip(parts, labels_of(effect), strict=True):
        codes = {label: float(code) for code, label in enumerate(dict.fromkeys(labels))}
        cell = cell * len(codes) + rows.looked_up(part, codes)
        cells = [one * len(codes) + codes[label] for one, label in zip(cells, labels, strict=True)]
    return lookup(cell, dict(zip(cells, values, strict=True)))


def labels_of(effect: FixedEffect) -> list[list[Any]]:
    """For each crossed part, its label in each level. This undoes `level_keys`."""
    levels = effect.levels.values.to_list()
    if len(crossed_parts(effect.node)) == 1:
        return [levels]
    split = (re.findall(r"(?:\\.|[^\\:])+", level) for level in levels)
    return [[re.sub(r"\\([\\:])", r"\1", one) for one in own] for own in zip(*split, strict=True)]
