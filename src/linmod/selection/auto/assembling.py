"""A candidate as an ordinary formula, with its coefficients refitted on all its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linmod.arrays import Floats
from linmod.design import Design
from linmod.design.variables import Factor, Numeric, Variable
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import Automatic, Moments, Profile
from linmod.estimators.response import Link
from linmod.formula import Term
from linmod.linalg import PenalizedSolution, Summary
from linmod.linalg.evidence import RidgeProblem
from linmod.selection.auto.features import Basis, CurveBasis, Kind
from linmod.selection.auto.inputs import Input, Rows, name_of, node_of
from linmod.selection.auto.recipes import Candidate, smeared
from linmod.transforms import Transform, parse_term
from linmod.transforms.levels import OTHER

_NEGLIGIBLE = 0.004  # of the error variance: what the blocks that are dropped may explain together
_PASS_COST = 2e11  # rows times the square of the design's columns, past which more is dropped
_AT_MOST = 0.03
_STEPS_ON_ALL_ROWS = 3


def pruned(candidate: Candidate, rows: Rows, all_rows: int) -> Candidate:
    """Without the blocks that add next to nothing, which would only lengthen the formula."""
    if candidate.recipe.shape in ("mean", "linear"):
        return candidate
    effects = (block.effect(rows.values, part) for block, part in candidate.by_block())
    sizes = np.array([np.cov(one, aweights=rows.weights, ddof=0) for one in effects])
    widths = np.array([block.width for block in candidate.blocks])
    order = np.argsort(sizes / widths, kind="stable")
    lost = np.cumsum(sizes[order]) / candidate.posterior.variance
    wide = (widths.sum() - np.cumsum(widths[order]) + widths[order]) ** 2 * all_rows > _PASS_COST
    kept = np.sort(order[lost > np.where(wide, _AT_MOST, _NEGLIGIBLE)])
    posterior = candidate.posterior
    columns = np.isin(posterior.prior.blocks, kept)
    posterior = posterior._replace(
        prior=posterior.prior.only(kept), coefficients=posterior.coefficients[columns]
    )
    return replace(
        candidate, blocks=[candidate.blocks[index] for index in kept], posterior=posterior
    )


@dataclass(frozen=True)
class Assembly:
    candidate: Candidate
    inputs: Sequence[Input]
    given: Design  # of the formula that the user wrote

    @cached_property
    def _finest(self) -> dict[int, Basis]:
        """Per input, the basis whose knots include those of its others. It is the main effect."""
        bases = (basis for block in self.candidate.blocks for basis in block.bases)
        ordered = sorted(bases, key=lambda basis: (basis.input, len(basis.table)))
        return {basis.input: basis for basis in ordered}

    def _text(self, basis: Basis) -> str:
        text = node_of(self.inputs[basis.input]).text
        if not isinstance(basis, CurveBasis):
            return text
        return (
            f"curve({text}, {len(basis.knots) - 1})" if len(basis.knots) > 2 else f"curve({text})"
        )

    def _variable(self, basis: Basis) -> Variable:
        if isinstance(basis, CurveBasis):
            return Numeric(parse_term(self._text(basis)))
        factor = self.inputs[basis.input]
        assert isinstance(factor, Factor)
        levels = [factor.levels[code] for code in basis.levels]
        if isinstance(factor.node, Transform) and factor.node.function == "is.na":
            return Factor(factor.node, tuple(levels))
        pooled = factor.pooled + len({*factor.levels} - {*levels, OTHER})
        return replace(
            factor, levels=(*levels, OTHER), pooled=pooled, takes_gaps=True, takes_unseen=True
        )

    @cached_property
    def design(self) -> Design:
        pairs = [block.bases for block in self.candidate.blocks if block.kind == Kind.PAIR]
        groups = [*((basis,) for basis in self._finest.values()), *pairs]
        bases = {self._text(basis): basis for group in groups for basis in group}
        variables = {text: self._variable(basis) for text, basis in bases.items()}
        learned = {
            text: {"knots": basis.knots.tolist(), "gap": basis.gap}
            for text, basis in bases.items()
            if isinstance(basis, CurveBasis)
        }
        terms = replace(
            self.given.terms,
            terms=tuple(tuple(map(self._text, group)) for group in groups),
            variables={text: variable.node for text, variable in variables.items()},
        )
        return replace(
            self.given,
            terms=terms,
            variables=variables,
            learned={**self.given.learned, **learned},
            all_levels=True,
        )

    @cached_property
    def on_its_scale(self) -> Design:
        """With the response that the coefficients are fitted to."""
        design, link = self.design, self.candidate.response
        if link.is_linear:
            return design
        response = parse_term(link.text(design.terms.response))
        return replace(design, terms=replace(design.terms, response=response))

    @cached_property
    def _loadings(self) -> Floats:
        """The features are the design's columns times these."""
        design, blocks = self.design, self.candidate.blocks
        spans: dict[Term, range] = dict(zip(design.terms.terms, design.spans, strict=True))
        matrix, start = np.zeros((design.width, sum(block.width for block in blocks))), 0

        def main(basis: Basis) -> tuple[range, Floats]:
            finest = self._finest[basis.input]
            if isinstance(basis, CurveBasis) and isinstance(finest, CurveBasis):
                basis = basis.on(finest)
            span = spans[(self._text(finest),)]
            return span, basis.loadings[: len(span)]

        for block in blocks:
            part, start = matrix[:, start : start + block.width], start + block.width
            first, *others = block.bases
            span, loadings = main(first)
            if not others:
                part[span], part[0] = loadings, first.constant
                continue
            second, (other_span, other_loadings) = others[0], main(others[0])
            own = [
                one.loadings[: len(design.variables[self._text(one)].picks(False))]
                for one in block.bases
            ]
            part[spans[tuple(map(self._text, block.bases))]] = np.kron(own[1], own[0])
            part[span] = np.kron(second.constant, loadings)
            part[other_span] = np.kron(other_loadings, first.constant)
            part[0] = np.kron(second.constant, first.constant)
        return matrix

    def model(self, summary: Summary, rows: Rows) -> LinearModel:
        """`summary` is that of `on_its_scale` on all the rows of which `rows` are a sample."""
        loadings, weight, means = self._loadings, float(summary.weight), summary.means
        products = np.asarray(summary.products) * (summary.n / weight)
        gram, target = loadings.T @ products[:-1, :-1] @ loadings, products[-1, :-1] @ loadings
        problem = RidgeProblem(summary.n, gram, target, float(products[-1, -1]))
        retune = summary.n > rows.size and self.candidate.recipe.shape != "linear"
        posterior = problem.tuned(self.candidate.posterior.prior, _STEPS_ON_ALL_ROWS * retune)
        found = posterior.coefficients
        slopes = loadings @ found
        candidate = replace(
            self.candidate, posterior=posterior, intercept=float(means[-1] - means[:-1] @ slopes)
        )
        moments = None
        if isinstance(candidate.response, Link):
            link = smeared(candidate.response, candidate.linear(rows.values), rows)
            candidate, moments = replace(candidate, response=link), Moments.of(summary, True)

        slopes[0] = 0.0
        left = max(problem.total - float(found @ (2 * target - gram @ found)), 0.0)
        solution = PenalizedSolution(
            weight=weight,
            means=np.append(0.0, means[1:]),
            slopes=slopes,
            lengths=np.sqrt(np.maximum(summary.squares, 0.0)),
            rss=left * weight / summary.n,
            df=min(1 + float(posterior.df.sum()), summary.n),
        )
        profiles = self._profiles(candidate, rows, float(means[-1]))
        return LinearModel(
            self.design,
            solution,
            summary.n,
            summary.log_weight,
            Automatic(profiles),
            candidate.response,
            moments=moments,
        )

    def _profiles(self, candidate: Candidate, rows: Rows, centre: float) -> tuple[Profile, ...]:
        """An input counts for the variance of its own effect, and half that of each pair's."""
        effects: dict[int, Floats] = {index: np.zeros(rows.size) for index in self._finest}
        curves: dict[int, Floats] = {i: np.zeros(len(one.table)) for i, one in self._finest.items()}
        partners: dict[int, dict[int, float]] = {index: {} for index in self._finest}

        def variance(values: Floats) -> float:
            return float(np.cov(values, aweights=rows.weights, ddof=0))

        for block, part in candidate.by_block():
            effect, (basis, *others) = block.effect(rows.values, part), block.bases
            if others:
                half = variance(effect) / 2
                partners[basis.input][others[0].input] = partners[others[0].input][basis.input] = (
                    half
                )
                continue
            finest = self._finest[basis.input]
            effects[basis.input] += effect
            curves[basis.input] += _table_on(basis, finest) @ part
        sizes = {
            index: variance(effects[index]) + sum(partners[index].values()) for index in effects
        }
        total, profiles = sum(sizes.values()) or 1.0, []
        for index in sorted(sizes, key=lambda index: -sizes[index]):
            shares = partners[index]
            strong = sorted(shares, key=lambda one: -shares[one])
            variable = self._text(self._finest[index])
            points = len(self.design.variables[variable].picks(False))
            points += isinstance(self._finest[index], CurveBasis)
            profile = Profile(
                name=name_of(self.inputs[index]),
                variable=variable,
                share=sizes[index] / total,
                predictions=candidate.response.mean(centre + curves[index][:points]),
                partners=tuple(name_of(self.inputs[one]) for one in strong),
            )
            profiles.append(profile)
        return tuple(profiles)


def _table_on(basis: Basis, finest: Basis) -> Floats:
    if isinstance(basis, CurveBasis) and isinstance(finest, CurveBasis):
        return basis.on(finest).table
    return basis.table
