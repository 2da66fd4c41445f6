"""The steps that fit, select and cross_validate begin with: read, set rows aside, learn."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from linmod import defaults
from linmod.api.opening import Opener
from linmod.design import Plan, Roles, Sample, learn, load_for, plan, with_timeline
from linmod.design.obstacles import past_obstacles
from linmod.design.provenance import Holdout, Provenance
from linmod.errors import LinmodError, check_count
from linmod.evaluation.completeness import check_dot_keeps_rows
from linmod.evaluation.fit import Fit, fit_sample
from linmod.formula.grammar import Formula
from linmod.inference.covariance import Covariance
from linmod.io import Data, Dataset, Table, paths_of
from linmod.resampling.groups import share_of_copies
from linmod.resampling.holdout import choose_holdout, split
from linmod.transforms import parse_formula


@dataclass(frozen=True)
class Prepared:
    sample: Sample
    provenance: Provenance
    roles: Roles
    test: Dataset | Table | None
    sources: tuple[str, ...]  # the files that were read

    def refit_on_test(self, fit: Fit, covariance: Covariance | None) -> Fit:
        """The same terms, with levels and bases learned afresh on the test rows."""
        test, terms, roles = self.test, fit.design.terms, replace(self.roles, folds=None)
        assert test is not None
        if isinstance(test, Dataset):
            test = load_for([fit.design], test, [*terms.columns, *roles.columns], ())
        sample = learn(Plan(terms, roles, test, {}, fit.design.timeline))
        return fit_sample(
            sample, provenance_of(sample, terms.text, self.provenance.call, None), covariance
        )


def prepare(
    opener: Opener,
    formula: str,
    data: Data,
    roles: Roles,
    call: str,
    test: Data = None,
    holdout: float | None = None,
    seed: int = defaults.SEED,
    *,
    wide: bool = False,
) -> Prepared:
    """`wide` is for an estimator that can choose among more columns than there are rows."""
    if test is not None and holdout is not None:
        raise LinmodError("Give a test set or a holdout, not both.")
    check_count("seed", seed, 0)
    parsed = parse_formula(formula)
    # The test rows are opened now, so that a mistyped path does not wait for the fit.
    opened, tests = opener.train_and_test(
        data, test, (*parsed.columns, *roles.columns), parsed.columns
    )
    dataset = replace(opened or opener(data, ()), spare_dates=True)
    paths, sources = files_read(data, test)

    def attempt(parsed: Formula, without: Mapping[str, str]) -> Prepared:
        planned, rule = with_timeline(plan(parsed, dataset, roles, without)), None
        held: Dataset | Table | None = tests and tests.expecting(planned.table.lasting_options)
        if holdout is not None:
            rule = choose_holdout(planned, holdout, seed)
            train, held = split(planned.table, rule)
            planned = replace(planned, table=train)
        sample = learn(planned)
        if wide:
            sample = replace(sample, design=sample.design.as_wide_as(sample.table.height))
        if roles.missing is None:
            check_dot_keeps_rows(sample, (*parsed.columns, *roles.columns))
        provenance = replace(provenance_of(sample, parsed.text, call, rule), paths=paths)
        return Prepared(sample, provenance, roles, held, sources)

    return past_obstacles(attempt, parsed, decide=roles.decide)


def files_read(*tables: Data) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Every spelling of them that a message may hold; and their absolute paths."""
    files = [path for data in tables for path in paths_of(data)]
    given = [path for data in tables for path in _as_given(data)]
    return (*files, *given), tuple(map(os.path.abspath, files))


def provenance_of(sample: Sample, formula: str, call: str, holdout: Holdout | None) -> Provenance:
    copies = share_of_copies(sample.table, sample.design.terms)
    return replace(Provenance.of(sample, formula, call, holdout), copies=copies)


def _as_given(data: Data) -> list[str]:
    items = data if isinstance(data, list | tuple) else [data]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
