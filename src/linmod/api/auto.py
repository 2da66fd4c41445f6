"""Making a model without being told how, and the result that users hold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from linmod import defaults
from linmod.api.calls import call_text
from linmod.api.chosen import Chosen
from linmod.api.judged import Trial, try_on
from linmod.api.opening import Scheduler, opening
from linmod.api.parameters import documented
from linmod.api.training import prepare
from linmod.design import Roles
from linmod.evaluation.verdicts import Standards
from linmod.io import Data, ReadArguments
from linmod.render import auto_view
from linmod.render.blocks import Block
from linmod.render.values import model_values
from linmod.resampling.splitters import Folds
from linmod.result import plain
from linmod.selection.auto.leaderboard import Leaderboard
from linmod.selection.auto.leaks import Leak
from linmod.selection.auto.procedure import Automated, automate

if TYPE_CHECKING:
    from linmod.api.reporting import Subject


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoSelection(Chosen):
    """The chosen model, the recipes that it beat, and the error of the whole procedure."""

    _automated: Automated

    @property
    def leaderboard(self) -> Leaderboard:
        """Each recipe's validated error, the least first."""
        return self._automated.leaderboard

    @property
    def leaks(self) -> tuple[Leak, ...]:
        """The columns that all but equal the response, or a function of it."""
        return self._automated.leaks

    @property
    def notes(self) -> list[str]:
        return [*auto_view.warnings(self._automated), *self._automated.notes]

    def to_dict(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in ("leaderboard", "leaks", "notes")}
        values |= {
            "what_helped": auto_view.what_helped(self._automated),
            "validation": self.validation,
        }
        return {**plain(values), "model": model_values(self._fit), **self._judgement_values()}

    def _blocks(self) -> list[Block]:
        found = self._automated
        evidence = auto_view.evidence(found, details=self._details)
        return self._page(
            auto_view.title(found), auto_view.choice(found, details=self._details), evidence
        )

    def _subject(self, trial: Trial | None) -> Subject:
        from linmod.api.reporting import Subject

        return Subject(
            self._fit, trial.tested if trial else None, story=auto_view.story(self._automated)
        )


@documented
def auto(
    formula: str,
    data: Data,
    *,
    weights: str | None = None,
    unit: str | None = None,
    time: str | None = None,
    missing: defaults.Missing = "indicate",
    lump: int | None = None,
    test: Data = None,
    holdout: float | None = None,
    folds: int | str | None = defaults.AUTO_FOLDS,
    seed: int = defaults.SEED,
    alpha: float = defaults.ALPHA,
    max_relative_rmse: float = defaults.MAX_RELATIVE_RMSE,
    details: bool = False,
    scheduler: Scheduler = None,
    **reading: Unpack[ReadArguments],
) -> AutoSelection:
    """Make a readable model that predicts well, and repeat all of that in each fold to judge it.

    It deals with gaps, rare levels, dates, skew, curves, interactions and the response's scale.
    The formula only names the response and the inputs.

    `missing` is "indicate" by default, which keeps a row with a gap. "drop" leaves it out.

    `lump` is 3 by default: levels with fewer rows are pooled. 1 pools none.

    `folds` is a count from 3 to 20, or a column whose values are the folds. With None the recipes
    are still compared on folds, and the choice among them is not validated.

    Examples
    --------
    >>> chosen = linmod.auto("Sales ~ .", "examples/carseats.csv")
    >>> chosen.validation.against_mean.answer
    'better'
    """
    call = call_text(auto, locals())
    standards, scheme = (
        Standards(alpha, max_relative_rmse),
        None if folds is None else Folds(folds, seed),
    )
    least = defaults.AUTO_LUMP if lump is None else lump
    column = scheme.column if scheme else None
    roles = Roles(weights, None, column, missing or "indicate", least, unit, time, decide=True)
    with opening(data, scheduler, reading) as opener:
        training = prepare(opener, formula, data, roles, call, test, holdout, seed)
        found = automate(training.sample, scheme, seed, training.provenance)
        trial = try_on(found.fit, None, training.test) if training.test else None
    return AutoSelection(
        found.fit, trial, standards, _details=details, _sources=training.sources, _automated=found
    )
