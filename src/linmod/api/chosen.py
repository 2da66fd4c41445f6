"""What the results of `select` and `auto` share: a model that was chosen, and how well."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from linmod.api.exporting import Exports
from linmod.api.habits import HABITS, no_attribute
from linmod.api.model import Model
from linmod.evaluation.verdicts import validation_with_doubt
from linmod.render import chosen_view
from linmod.render.blocks import Block
from linmod.resampling.validation import Validation


@dataclass(frozen=True, eq=False)
class Chosen(Exports):
    _details: bool = False  # whether the printout cuts nothing

    if not TYPE_CHECKING:  # so that a type checker still rejects these names

        def __getattr__(self, name):
            known = HABITS.get(name) or (name if name[0] != "_" and hasattr(Model, name) else None)
            raise no_attribute(self, name, known and f"model.{known}")

    @property
    def model(self) -> Model:
        return Model(self._fit, self._trial, self._standards, _sources=self._sources)

    @property
    def validation(self) -> Validation | None:
        """None where there were no folds, or too few rows for them: `notes` then says so."""
        return validation_with_doubt(self._fit, self._standards)

    def summary(self, details: bool = False) -> Self:
        """The same result. With `details`, it prints every row and figure."""
        return replace(self, _details=details)

    def _page(self, title: str, choice: Sequence[Block], evidence: Sequence[Block]) -> list[Block]:
        """What was chosen, its error and the verdicts; then the evidence, and the test figures."""
        evaluation = self.evaluation
        verdicts = evaluation.verdicts if evaluation else self.verdicts
        return chosen_view.page(
            title, choice, evidence, self._fit, evaluation, verdicts, details=self._details
        )
