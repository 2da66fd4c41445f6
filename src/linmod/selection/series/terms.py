"""The terms that a series is offered: its trend, its seasons, and the user's inputs with bends."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from linmod.design import Design, Plan, Sample, learn
from linmod.forecasting.origin import Origin, collected
from linmod.formula import Term, expand
from linmod.formula.nodes import Name, number_text
from linmod.frozen import frozen, replace
from linmod.transforms.lags import Lag
from linmod.transforms.parsing import parse_formula

_WAVES = (2, 6, 12, 24)
_FEWEST_TO_BEND, _MOST_BENT = 100, 10  # rows, and inputs


def inputs_of(design: Design, time: str, unit: str | None) -> list[Term]:
    """The formula's terms, but for the time and the unit themselves."""
    roles = [Name(name).text for name in (time, unit) if name]
    return [term for term in design.terms.terms if term not in [(one,) for one in roles]]


@frozen
class Offer:
    sample: Sample
    trend: str
    unit: str | None
    year: str | None  # the finest season of a year
    waves: Sequence[int]  # the counts of them to try, where that season is of waves
    own: Sequence[str]  # shorter seasons and bends, which must clearly help
    inputs: Sequence[Term]
    clock: str  # the time, in its zone
    bends: Mapping[str, tuple[str, float]]  # each one's input and knot

    @classmethod
    def of(cls, sample: Sample, origin: Origin, periods: int) -> Offer:
        design, clock, trend = sample.design, origin.clock, Name(origin.time).text
        time = f'with_tz({trend}, "{clock.zone}")' if clock.zone else trend
        seasons = {name: size for name, size in clock.seasons.items() if periods >= 2 * size}
        year, waves, size = None, list[int](), seasons.get("year", 0)
        if size and clock.step.calendar == "months":
            year = f"month({time}, label = TRUE)"
        elif size > 2 * _WAVES[0]:
            waves = [one for one in _WAVES if 2 * one < size and (one <= 12 or size < 100)]
            year = f"fourier({time}, {waves[-1]})"
        own = [f"wday({time}, label = TRUE)"] * ("week" in seasons)
        if 0 < seasons.get("day", 0) <= 24:
            own.append(f"factor(hour({time}))")
        elif "day" in seasons:
            own.append(f'fourier({time}, 12, period = "day")')
        inputs = inputs_of(design, origin.time, origin.unit)
        unit = origin.unit and Name(origin.unit).text
        if origin.unit and design.kinds[origin.unit] != "text":
            unit = f"factor({unit})"
        bends = _bends(sample, inputs)
        return cls(sample, trend, unit, year, waves, [*own, *bends], inputs, time, bends)

    def with_waves(self, count: int) -> str:
        return f"fourier({self.clock}, {count})"

    def design(self, added: Sequence[str], inputs: Sequence[Term]) -> Design:
        """The design of some terms of its own, and then some of the user's."""
        sample, old = self.sample, self.sample.design
        new = expand(parse_formula(f"{old.terms.response.text} ~ {' + '.join(['1', *added])}"), [])
        # A month with two rows is no rare level to pool, and nor is a new unit.
        roles = replace(sample.roles, lump=None)
        own = learn(Plan(new, roles, sample.table, {}, old.timeline)).design
        both = replace(
            old,
            terms=replace(old.terms, variables={**old.terms.variables, **own.terms.variables}),
            variables={**old.variables, **own.variables},
            learned={**old.learned, **own.learned},
            ranges={**old.ranges, **own.ranges},
            local_times=tuple(dict.fromkeys([*old.local_times, *own.local_times])),
        )
        return both.only(dict.fromkeys([*own.terms.terms, *inputs]))


def _bends(sample: Sample, inputs: Sequence[Term]) -> dict[str, tuple[str, float]]:
    """Terms that bend at the quartiles of each column of numbers that has no gap."""
    design = sample.design
    nodes = (design.variables[term[0]] for term in inputs if len(term) == 1)
    columns = {
        one.node.operand if isinstance(one.node, Lag) else one.node: one.node.text
        for one in nodes
        if not one.takes_gaps
    }
    texts = {node.name: text for node, text in columns.items() if isinstance(node, Name)}
    names = [name for name in texts if design.kinds[name] == "number"]
    if not 0 < len(names) <= _MOST_BENT or sample.table.height < _FEWEST_TO_BEND:
        return {}
    bends: dict[str, tuple[str, float]] = {}
    for column in collected(sample.table, names):
        if column.n_unique() >= 10:
            quartiles = np.quantile(column.to_numpy(), [0.25, 0.5, 0.75])
            low, high = design.ranges[column.name]
            knots = (knot for one in quartiles if low < (knot := float(f"{one:.3g}")) < high)
            text = texts[column.name]
            bends |= {f"pmax({text}, {number_text(knot)})": (text, knot) for knot in knots}
    return bends
