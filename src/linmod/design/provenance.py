"""Where a model's rows came from, and what was left behind."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from linmod.design.sample import Sample
from linmod.io import ReadOptions


class Holdout(NamedTuple):
    """The rule that set rows aside, so that the same ones can be found again."""

    share: float
    seed: int
    by: str = "rows"  # or unit, copies or time
    columns: tuple[str, ...] = ()  # that give a row its key
    cut: float = 0.0  # the least key that is held out


@dataclass(frozen=True)
class Provenance:
    formula: str  # as it was given
    call: str  # in Python, for making the model again
    source: str
    options: ReadOptions
    holdout: Holdout | None
    n_dropped: int
    gaps: Mapping[str, int]
    weightless: int
    dropped_key: int  # the same for the same dropped rows
    left_out: Mapping[str, str]
    notes: tuple[str, ...]
    unit: str | None = None  # as given, or as the cluster implies
    time: str | None = None
    copies: float = 0.0  # the share of rows that repeat another, and not by chance
    n_files: int = 0
    headers: Mapping[str, str] = field(default_factory=dict)  # where a name is written otherwise
    paths: tuple[str, ...] = ()  # that the texts above may hold, and a model file must not

    @property
    def has_copies(self) -> bool:
        """Whether they are enough to mislead a test that counts each as new."""
        return self.copies >= 0.1

    @classmethod
    def of(cls, sample: Sample, formula: str, call: str, holdout: Holdout | None) -> Provenance:
        return cls(
            formula=formula,
            call=call,
            source=sample.table.name,
            options=sample.table.lasting_options,
            holdout=holdout,
            n_dropped=sample.n_dropped,
            gaps=sample.gaps,
            weightless=sample.weightless,
            dropped_key=sample.dropped_key,
            left_out=sample.left_out,
            notes=sample.table.notes,
            unit=sample.roles.unit_column,
            time=sample.roles.time,
            n_files=sample.table.n_files,
            headers=sample.table.headers,
        )
