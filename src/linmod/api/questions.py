"""What an analyst asks of a fitted model, after its coefficient table.

Each method imports its own code, so that a job which asks nothing does not load it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Unpack

from linmod import defaults
from linmod.api.judged import Judged
from linmod.api.opening import Scheduler, opening
from linmod.api.parameters import documented
from linmod.io import Data, ReadArguments

if TYPE_CHECKING:
    import polars as pl

    from linmod.inference.anova import Anova
    from linmod.inference.effects import Effects
    from linmod.inference.hypotheses import HypothesisTest
    from linmod.inference.importance import Importance
    from linmod.inference.means import Means
    from linmod.inference.predictors import Predictors
    from linmod.inference.slopes import Slopes


@dataclass(frozen=True, eq=False)
class Questions(Judged):
    """Every answer uses the model's own kind of standard errors."""

    @property
    def within_r_squared(self) -> float | None:
        """With effects after |: the share that the terms explain of what those leave."""
        value = self._fit.within_r_squared
        return value if math.isfinite(value) else None

    def absorbed_effects(self) -> pl.DataFrame:
        """A row for each level of each effect after |, with its estimate.

        The first effect holds the intercept, and the first level of each other one is 0.
        """
        from linmod.estimators.absorbing import effect_list

        return effect_list(self._fit)

    def vcov(self) -> pl.DataFrame:
        """The coefficients' covariance: their names, and a column for each; nulls if aliased."""
        from linmod.inference.hypotheses import vcov

        return vcov(self._fit)

    @documented
    def test(self, *hypotheses: str, level: float = defaults.LEVEL) -> HypothesisTest:
        """Test linear hypotheses jointly. For one, also give its estimate and interval.

        `hypotheses` are equations in the names of coefficients, such as "Price + CompPrice = 0".
        """
        from linmod.inference.hypotheses import hypothesis_test

        return hypothesis_test(self._fit, hypotheses, level)

    def anova(self, type: Literal[1, 2, 3] = 1) -> Anova:
        """An F test for each term.

        `type` 1 tests each term after those before it; 2, after all that do not hold it; and 3,
        after all the others, with contrasts that sum to zero.
        """
        from linmod.inference.anova import anova

        return anova(self._fit, type)

    def drop1(self) -> Anova:
        """Partial F tests: each term dropped from the whole model."""
        from linmod.inference.anova import drop1

        return drop1(self._fit)

    @documented
    def means(self, factor: str, by: str | None = None, *, level: float = defaults.LEVEL) -> Means:
        """Adjusted means and their pairwise differences, by Tukey's method.

        `factor` is the one whose levels are compared. Other factors' levels weigh equally, and
        numbers stand at their means.

        `by` is a second factor, within each of whose levels the comparison is made.
        """
        from linmod.inference.means import means

        return means(self._predictors, self._fit.training.level_smearing, factor, by, level)

    @documented
    def slopes(
        self,
        data: Data,
        *,
        level: float = defaults.LEVEL,
        scheduler: Scheduler = None,
        **reading: Unpack[ReadArguments],
    ) -> Slopes:
        """Each variable's average effect, through its transforms and interactions.

        `data` is the table that the model was fitted on.
        """
        from linmod.diagnostics.rows import training_rows
        from linmod.inference.slopes import slopes

        with opening(data, scheduler, reading, self._fit.provenance.options) as opener:
            rows = training_rows(self._fit, opener(data, self._columns)).used
            return slopes(self._predictors, rows, level)

    def importance(self) -> Importance:
        """Each term's part of R-squared, averaged over the orders in which terms could enter."""
        from linmod.inference.importance import importance

        return importance(self._fit)

    @documented
    def effects(self, *variables: str, level: float = defaults.LEVEL) -> Effects:
        """The prediction over each variable's range, with a confidence band. It has `plot()`.

        `variables` are the ones to show; by default, all.
        """
        from linmod.inference.effects import effects

        predictors = self._predictors
        chosen = list(map(predictors.named, variables)) or list(predictors.terms)
        return effects(predictors, chosen, level)

    @property
    def _predictors(self) -> Predictors:
        from linmod.inference.predictors import Predictors

        return Predictors(self._fit, self._fit.training.inputs)
