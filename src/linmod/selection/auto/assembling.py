"""A candidate as an ordinary formula, with its coefficients settled on all its rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from linmod.arrays import Floats
from linmod.design import Design, Encoded
from linmod.design.encoding import Reweighted
from linmod.design.variables import Factor, LevelGroup, Numeric, Variable
from linmod.estimators.model import LinearModel, with_coefficients
from linmod.estimators.parts import Automatic, Profile
from linmod.estimators.response import Link
from linmod.formula.nodes import Constant, number_text
from linmod.frozen import frozen, replace
from linmod.linalg import Summary, summarize
from linmod.selection.auto.backward import signed_solve
from linmod.selection.auto.columns import Levels, Pieces, Stretch, values_of
from linmod.selection.auto.forward import sign_of
from linmod.selection.auto.inputs import Input, Rows, marks_gaps, name_of, node_of
from linmod.selection.auto.recipes import SEARCHED_ROWS, Candidate
from linmod.selection.auto.scales import Scale
from linmod.transforms import parse_term
from linmod.transforms.levels import OTHER

_BALANCED_FROM = 50  # rows, from which a group of levels gets its own actual total
_PINNED = 1e7
_BINS = 24


@frozen
class Iterate:
    """What a pass needs of a model. Without coefficients, the rows count as they are."""

    design: Design
    scale: Scale
    coefficients: Floats | None

    def summary(self, rows: Encoded) -> Summary:
        if self.coefficients is not None:
            linear = rows.block.combine(self.coefficients, np.zeros(self.design.width))
            rows = Reweighted(*self.scale.settling(rows.observed, linear)).applied_to(rows)
        return summarize(rows.block, rows.response, rows.weights)


@frozen
class Assembly:
    candidate: Candidate
    reach: float
    inputs: Sequence[Input]
    signs: Mapping[int, int]
    given: Design  # of the formula that the user wrote
    rows: Rows  # a sample of its own

    @cached_property
    def _alone(self) -> dict[int, list[Stretch]]:
        """Each input's own columns. They come in this order, and before any product."""
        found: dict[int, list[Stretch]] = {}
        for first, *others in self.candidate.columns:
            if not others:
                found.setdefault(first.input, []).append(first)
        return found

    def _variable(self, parts: Sequence[Stretch], *, alone: bool) -> Variable:
        one, axis = self.inputs[parts[0].input], self.candidate.axes[parts[0].input]
        if isinstance(axis, Pieces):
            ends = zip(*(axis.ends(part, self.reach, alone=alone) for part in parts), strict=True)
            starts, stops = (_vector(list(map(number_text, side))) for side in ends)
            return Numeric(parse_term(f"ramp({node_of(one).text}, {starts}, {stops})"))
        assert isinstance(one, Factor)
        levels = (*(one.levels[code] for code in axis.codes), OTHER)
        groups = tuple(
            LevelGroup(tuple(levels[step] for step in part.steps), float(axis.effects(part)[-1]))
            for part in parts
        )
        node = one.node
        if not alone and list(parts) != self._alone.get(parts[0].input):
            listed = _vector([Constant(level).text for level in groups[0].levels])
            node = parse_term(f"among({node.text}, {listed})")
        if marks_gaps(one.node):
            return Factor(node, levels[:-1], groups=groups)
        pooled = one.pooled + len({*one.levels} - {*levels})
        return replace(
            one,
            node=node,
            levels=levels,
            pooled=pooled,
            takes_gaps=True,
            takes_unseen=True,
            groups=groups,
        )

    @cached_property
    def _terms(self) -> list[dict[int, Variable]]:
        """Each term's variables, by their inputs."""
        terms = [{index: self._variable(own, alone=True)} for index, own in self._alone.items()]
        return terms + [
            {part.input: self._variable([part], alone=False) for part in column}
            for column in self.candidate.columns
            if len(column) > 1
        ]

    @cached_property
    def design(self) -> Design:
        variables = {one.node.text: one for term in self._terms for one in term.values()}
        learned = {
            one.node.text: {"gap": axis.gap}
            for term in self._terms
            for index, one in term.items()
            if isinstance(axis := self.candidate.axes[index], Pieces)
        }
        terms = replace(
            self.given.terms,
            terms=tuple(tuple(one.node.text for one in term.values()) for term in self._terms),
            variables={text: variable.node for text, variable in variables.items()},
        )
        return replace(
            self.given,
            terms=terms,
            variables=variables,
            learned={**self.given.learned, **learned},
            all_levels=True,
        )

    @property
    def takes_steps(self) -> bool:
        """Whether its predictions are not the sums of its terms."""
        return self.candidate.scale.iterates or (
            not self.candidate.response(self.reach).is_linear and self.candidate.extremes[0] < 0
        )

    @property
    def start(self) -> Floats:
        return np.append(self.candidate.intercept(self.reach), self.candidate.slopes)

    @cached_property
    def _values(self) -> Floats:
        """Columns x rows of the sample."""
        one, rows = self.candidate, self.rows
        values = [values_of(column, one.axes, rows.values, self.reach) for column in one.columns]
        return np.array(values).reshape(len(values), rows.size)

    def settled(self, summary: Summary) -> Floats:
        """The constant and the slopes that follow from a step's summary.

        The constant and large groups of levels are not shrunk, so that their predictions add up to
        the actual totals. Any other slope moves as far as there are rows that the search never saw.
        """
        one, products, means = self.candidate, np.asarray(summary.products), summary.means
        gram, pulls = products[1:-1, 1:-1], products[-1, 1:-1]
        grouped = [
            len(own) == 1 and isinstance(one.axes[own[0].input], Levels) for own in one.columns
        ]
        counts = self._values.sum(axis=1) * summary.n / self.rows.size
        free = (
            np.array(grouped, dtype=bool) & (counts >= _BALANCED_FROM) & (one.scale.name != "logit")
        )
        left = gram - gram[:, free] @ np.linalg.pinv(gram[free][:, free], 1e-10) @ gram[free]
        seen = min(self.rows.size, SEARCHED_ROWS)
        prior = left * np.outer(~free, ~free) * seen / max(summary.n - seen, seen / _PINNED)
        prior += np.diag(1e-9 * (gram + prior).diagonal())
        signs = np.array([sign_of(column, self.signs) for column in one.columns], dtype=float)
        slopes = signed_solve(gram + prior, pulls + prior @ one.slopes, signs)
        return np.append(means[-1] - means[1:-1] @ slopes, slopes)

    def model(self, summary: Summary, coefficients: Floats) -> LinearModel:
        """The model with these coefficients. `summary` is of all its rows, as they are."""
        response, slopes = self.candidate.response(self.reach), coefficients[1:]
        centre = float(summary.means[:-1] @ coefficients)
        profiles = tuple(
            replace(one, predictions=response.mean(centre + one.predictions))
            for one in self._profiles(slopes)
        )
        fixed = None if response.is_linear or isinstance(response, Link) else response
        method, count = Automatic(profiles, fixed), 1 + int(np.count_nonzero(slopes))
        return with_coefficients(self.design, summary, coefficients, count, method, response)

    def _profiles(self, slopes: Floats) -> list[Profile]:
        """Their predictions are differences from the mean sum.

        A product is split into what each part does at the mean of the other, and the rest. An input
        counts for the variance of its own effect, and half that of each such rest.
        """
        axes, rows = self.candidate.axes, self.rows
        shares = rows.weights / rows.weights.sum()
        parts: dict[int, list[tuple[Stretch, bool, float]]] = {}
        rests: dict[tuple[int, ...], Floats] = {}
        for column, slope in zip(self.candidate.columns, slopes.tolist(), strict=True):
            alone = len(column) == 1
            values = [axes[p.input].column(p, rows.values[p.input], alone=alone) for p in column]
            means = [float(one @ shares) for one in values]
            for part, other in zip(column, [1.0] if alone else means[::-1], strict=True):
                parts.setdefault(part.input, []).append((part, alone, slope * other))
            if not alone:
                pair = tuple(part.input for part in column)
                rest = slope * (values[0] - means[0]) * (values[1] - means[1])
                rests[pair] = rests.get(pair, 0.0) + rest

        def effect(index: int, x: Floats) -> Floats:
            own = (
                by * axes[index].column(part, x, alone=alone) for part, alone, by in parts[index]
            )
            return sum(own, start=np.zeros(len(x)))

        def variance(values: Floats) -> float:
            return float((values - values @ shares) ** 2 @ shares)

        halves = {pair: variance(rest) / 2 for pair, rest in rests.items()}
        pairs, found = sorted(halves, key=lambda pair: -halves[pair]), []
        for index, own in parts.items():
            axis, x = axes[index], rows.values[index]
            if isinstance(axis, Pieces):
                ends = (end for part, _, _ in own for end in axis.ends(part))
                at = points = np.unique([*ends, *axis.knots[[0, -1]]])
                density = np.histogram(x, _BINS, (at[0], at[-1]), weights=shares)[0]
            else:
                at, points = np.append(axis.codes, np.nan), np.empty(0)
                density = np.bincount(axis.places(x), shares, len(at))
            variable = next(term[index] for term in self._terms if index in term)
            count = len(variable.levels) if isinstance(variable, Factor) else _BINS + len(at)
            effects, partners = effect(index, x), [pair for pair in pairs if index in pair]
            profile = Profile(
                name=name_of(self.inputs[index]),
                variable=variable.node.text,
                share=variance(effects) + sum(halves[pair] for pair in partners),
                predictions=effect(index, at[:count]) - effects @ shares,
                partners=tuple(name_of(self.inputs[sum(pair) - index]) for pair in partners),
                points=points,
                density=density[:count],
            )
            found.append(profile)
        total = sum(one.share for one in found) or 1.0
        found.sort(key=lambda one: -one.share)
        return [replace(one, share=one.share / total) for one in found]


def _vector(texts: Sequence[str]) -> str:
    return f"c({', '.join(texts)})" if texts[1:] else texts[0]
