"""From a plan to a design and the rows that it is fitted on, with a record of those left behind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import field
from functools import partial
from typing import NamedTuple

import polars as pl

from linmod import limits
from linmod.arrays import EPS, Mask
from linmod.defaults import AUTO_LUMP
from linmod.design import lookalikes
from linmod.design.absorbed import level_keys
from linmod.design.design import Design
from linmod.design.keys import counts_in
from linmod.design.learning import (
    Filter,
    declared_levels,
    learn_transforms,
    learning_calls,
    passing,
)
from linmod.design.planning import Plan, Roles
from linmod.design.survey import (
    Survey,
    SurveyRequest,
    lone_in_rows_used,
    lone_in_table,
    survey,
    usable,
    without,
)
from linmod.design.variables import Numeric, Variable, factor_of, labelled_column
from linmod.errors import LinmodError, listing, quoted
from linmod.formula import Terms
from linmod.formula.nodes import Name, Node
from linmod.formula.terms import crossed_parts
from linmod.frozen import frozen, replace
from linmod.io import Batch, Kind, ReadOptions, Table
from linmod.io.screening import check_codes
from linmod.transforms import Evaluator, Learned, Transform
from linmod.transforms.dates import InZone, clock_columns
from linmod.transforms.evaluator import one_row
from linmod.transforms.factor import AsFactor, wrappers
from linmod.transforms.kinds import (
    check_quoted_dates,
    has_own_gaps,
    required_columns,
    variable_kind,
)
from linmod.transforms.lags import earlier_columns
from linmod.transforms.levels import ordered


@frozen
class Sample:
    design: Design
    table: Table  # the rows used, and no others
    n_dropped: int
    gaps: Mapping[str, int]  # how many of the dropped rows lack each column
    weightless: int
    dropped_key: int  # the same for the same dropped rows
    left_out: Mapping[str, str]
    fold_labels: tuple[str, ...]
    roles: Roles


def learn(plan: Plan) -> Sample:
    lagged = (one.column for one in (plan.timeline.lags if plan.timeline else ()))
    used = (*plan.terms.columns, *plan.roles.columns, *lagged)
    kinds = {name: plan.table.types[name].kind for name in used}
    _check_roles(plan.terms, plan.roles, kinds)
    _check_zones(plan.terms, plan.table)
    return _sample(plan, kinds, learn_transforms(plan.terms.nodes, plan.table, kinds))


def _sample(plan: Plan, kinds: Mapping[str, Kind], learned: Mapping[str, Learned]) -> Sample:
    terms, roles, table = plan.terms, plan.roles, plan.table
    request = _survey_request(plan, kinds, learned)
    found = table.reduce(
        partial(survey, request), partial(Survey.merge, request=request), "Surveying"
    )
    if lone := lone_in_table(terms, request, found, table):
        return _sample(_leaving_out(plan, lone), kinds, learned)
    if not sum(found.used):
        raise _no_rows(found, table, terms)
    _check_sizes(found.ranges, table)
    check_codes(table, found.ranges)
    filters = tuple(one for one in request.filters if one in found.filtered)
    keep = partial(_kept, replace(request, required=list(found.gaps), filters=filters))
    rows = table.filter(keep, found.used)

    _check_effects(plan, found, rows, kinds)
    rows = replace(rows, notes=(*rows.notes, *_settle_lookalikes(plan, found, rows)))
    fixed = Evaluator(one_row(), kinds, learned, declared=declared_levels(table))
    variables = {
        text: _variable(node, found, plan, fixed) for text, node in terms.variables.items()
    }
    if lone := lone_in_rows_used(terms, variables, found):
        plan = _leaving_out(plan, lone)
        dropping = {*found.gaps, *(name for one in filters for name in one.node.inputs)}
        if any(dropping.intersection(terms.variables[text].inputs) for text in lone):
            return _sample(plan, kinds, learned)
        terms = plan.terms
    design = Design(
        terms=terms,
        variables={text: variables[text] for text in terms.variables},
        kinds=kinds,
        learned=learned,
        ranges=found.ranges,
        response_eps=max(map(found.eps_of, (terms.response, *terms.offsets))),
        weights=roles.weights,
        required=tuple(found.gaps),
        durations=tuple(name for name in terms.columns if table.types[name].duration),
        local_times=_local_times(terms, table),
        filters=filters,
        timeline=plan.timeline,
        outcomes=plan.outcomes,
        sampling_scale=_sampling_scale(roles, rows),
    )
    return Sample(
        design=design,
        table=rows,
        n_dropped=table.height - rows.height,
        gaps=_causes(found),
        weightless=found.weightless,
        roles=roles,
        dropped_key=found.dropped_key,
        left_out=plan.left_out,
        fold_labels=tuple(ordered(found.levels[Name(roles.folds).text])) if roles.folds else (),
    )


def _leaving_out(plan: Plan, reasons: Mapping[str, str]) -> Plan:
    return replace(plan, terms=without(plan.terms, reasons), left_out={**plan.left_out, **reasons})


def _sampling_scale(roles: Roles, rows: Table) -> float | None:
    if not (roles.sampling and roles.weights):
        return None
    return rows.height / sum(rows.map(partial(_total, roles.weights), "Weighing"))


def _total(name: str, batch: Batch) -> float:
    return float(batch.numbers(name).sum())


def _kept(request: SurveyRequest, batch: Batch) -> Mask:
    passed = passing(request.filters, Evaluator(batch, request.kinds, request.learned))
    return passed & usable(request.required, request.weights, batch)


def _causes(found: Survey) -> dict[str, int]:
    own = Counter({one.node.text: count for one, count in found.filtered.items()})
    return dict((found.gaps + own).most_common())


def _check_roles(terms: Terms, roles: Roles, kinds: Mapping[str, Kind]) -> None:
    response = terms.response
    if variable_kind(response, kinds) == "text":
        raise LinmodError(
            f"The response {response.text} is text, and a linear model needs numbers. "
            'For two labels, give family="binomial". Or see how its cells were read with '
            "`linmod describe`."
        )
    if isinstance(response, Transform) and not response.nests:
        raise LinmodError(f"The response cannot be {response.text}. It must be one column.")
    for node in terms.nodes:
        variable_kind(node, kinds)
        check_quoted_dates(node, kinds)
    for part in (part for node in terms.absorbed for part in crossed_parts(node)):
        if learning_calls([part]) or (isinstance(part, Transform) and not part.nests):
            raise LinmodError(f"{part.text} cannot be an effect. After |, name the column itself.")
        variable_kind(part, kinds)
    if roles.weights and kinds[roles.weights] not in ("number", "logical"):
        raise LinmodError(f"The weights in {quoted(roles.weights)} must be numbers.")


def _check_zones(terms: Terms, table: Table) -> None:
    """A timestamp with a zone is held in UTC, whose hours and days are not those that it shows."""
    for node in (*terms.nodes, *terms.absorbed):
        for name in clock_columns(node):
            if zone := table.types[name].zone:
                x, named = Name(name).text, zone if zone[0].isalpha() else "Europe/Paris"
                raise LinmodError(
                    f"{node.text} depends on the time zone, and {x} is in {quoted(zone)}. Name "
                    f'the zone to count in: write with_tz({x}, "{named}") or with_tz({x}, "UTC") '
                    f"in place of {x}."
                )


def _local_times(terms: Terms, table: Table) -> tuple[str, ...]:
    """The dates and timestamps that name no zone, and that the formula gives none."""
    parts = (part for node in (*terms.nodes, *terms.absorbed) for part in node.walk())
    zoned = {name for part in parts if isinstance(part, InZone) for name in part.columns}
    return tuple(name for name in terms.columns if table.types[name].local and name not in zoned)


def _survey_request(
    plan: Plan, kinds: Mapping[str, Kind], learned: Mapping[str, Learned]
) -> SurveyRequest:
    terms, roles = plan.terms, plan.roles
    factors: dict[str, tuple[Node, int]] = {}
    if roles.folds:
        factors[Name(roles.folds).text] = (Name(roles.folds), limits.FOLDS)
    numerics = [terms.response, *terms.offsets]
    for text, node in terms.variables.items():
        if variable_kind(node, kinds) == "number":
            numerics.append(node)
        else:
            lumped = roles.lump or any(call.least_rows for call in wrappers(node))
            factors[text] = (node, limits.LEVELS_BEFORE_LUMPING if lumped else limits.COLUMNS)
    strict = (terms.response, *terms.offsets) if roles.missing == "indicate" else terms.nodes
    needed = (name for node in strict for name in required_columns(node))
    # A row with none before it is no gap to learn from: a series has just a few, at its start.
    lags = earlier_columns(terms.nodes)
    earlier = (name for node in terms.nodes for name in required_columns(node) if name in lags)
    required = dict.fromkeys([*needed, *earlier, *terms.absorbed_columns, *roles.columns])
    filters = [Filter(node, node not in strict) for node in terms.nodes if has_own_gaps(node)]
    # A column's rounding cancels in a relation among its own powers and products, so only a
    # predictor that stands once counts as rounded.
    variables = (terms.variables[text] for term in terms.terms for text in term)
    uses = Counter(name for node in variables for name in node.inputs * node.width)
    once = {name: plan.table.types[name] for name, count in uses.items() if count == 1}
    return SurveyRequest(
        numerics,
        factors,
        kinds,
        learned,
        list(required),
        roles.weights,
        frozenset(name for name, read in once.items() if read.float32),
        filters,
        terms.intercept,
        {name: read.rounding for name, read in once.items() if read.rounding},
    )


def _no_rows(found: Survey, table: Table, terms: Terms) -> LinmodError:
    lags, response = earlier_columns(terms.nodes), terms.response.inputs
    if found.weightless == table.height:
        return LinmodError(f"Every row of {table.name} has a weight of 0. Check the weights.")
    blame = listing((f"{name} ({count:,})" for name, count in _causes(found).items()), 10)
    if found.filtered and not found.gaps:
        return LinmodError(
            f"No row of {table.name} is left, as these have no value in so many rows: {blame}. "
            "Give them breaks or levels that cover the data."
        )
    if found.gaps.most_common(1)[0][0] in lags:
        return LinmodError(
            f"No row of {table.name} has all the earlier rows that it needs. The most gaps are in "
            f"{blame}. Use shorter lags, and check time= and unit=."
        )
    if empty := [name for name in response if found.gaps[name] == table.height]:
        return LinmodError(
            f"The response {quoted(empty[0])} has no value in any row of {table.name}. To predict "
            "it there, fit on rows that have it, and use predict."
        )
    worst = Name(found.gaps.most_common(1)[0][0]).text
    return LinmodError(
        f"None of the {table.height:,} rows of {table.name} is complete. The most gaps are in "
        f"{blame}. Leave those columns out, as with - {worst} at the formula's end. For prediction "
        'alone, missing="indicate" keeps the rows.'
    )


def _check_sizes(ranges: Mapping[str, tuple[float, float]], table: Table) -> None:
    for name, (low, high) in ranges.items():
        value = low if -low >= high else high
        if abs(value) > limits.LARGEST_VALUE or 0 < abs(value) < limits.SMALLEST_VALUE:
            where = table.locate(pl.selectors.by_name(name).as_expr() == value)
            raise LinmodError(
                f"Column {quoted(name)} reaches {value:.3g} in {where}, and sizes must lie between "
                f"{limits.SMALLEST_VALUE:g} and {limits.LARGEST_VALUE:g}. Change its units or, if "
                "the value marks a gap, declare it with na=."
            )


def _variable(node: Node, found: Survey, plan: Plan, fixed: Evaluator) -> Variable:
    if variable_kind(node, fixed.kinds) == "number":
        absent, present, *sums = found.sums.get(node.text, (0, 0))
        fill = tuple(float(total / max(present, 1)) for total in sums) if absent else None
        return Numeric(node, max(found.eps_of(node), EPS if fill else 0.0), fill)
    counts, roles = found.levels[node.text], plan.roles
    declared = fixed.declared_levels(node)
    factor = factor_of(node, counts, declared, roles.lump, roles.missing == "indicate")
    # Where an unseen label gets a value, one that is only misspelt must get that of its level.
    column, takes_unseen = labelled_column(node), factor.pooled or roles.decide
    if takes_unseen and column and fixed.kinds[column.name] == "text":
        return replace(factor, loose=not lookalikes.merged(counts)[1])
    return factor


def _settle_lookalikes(plan: Plan, found: Survey, rows: Table) -> list[str]:
    """Refuses them; or merges their counts, and gives a note on each column."""
    guarded = {
        text: column
        for text, node in plan.terms.variables.items()
        if (column := labelled_column(node)) and lookalikes.is_guarded(rows, column.name)
        if not any(isinstance(call, AsFactor) for call in wrappers(node))
    }
    if not plan.roles.decide:
        lookalikes.check_levels({one: found.levels[text] for text, one in guarded.items()}, rows)
        return []
    notes = []
    for text, column in guarded.items():
        found.levels[text], spellings = lookalikes.merged(found.levels[text])
        # A rare level is pooled so that the model does not name it.
        named = [pair for pair in spellings.items() if found.levels[text][pair[1]] >= AUTO_LUMP]
        if spellings:
            pairs = listing((f"{quoted(one)} with {quoted(other)}" for one, other in named), 3)
            notes.append(
                f"Merged the labels of {column.text} that differ only in case or spaces"
                f"{pairs and ': ' + pairs}."
            )
    return notes


def _check_effects(plan: Plan, found: Survey, rows: Table, kinds: Mapping[str, Kind]) -> None:
    """Refuse options for levels that the effects after | would have to obey."""
    roles = plan.roles
    for node in plan.terms.absorbed:
        instead = f"Write factor({node.text}) as a term in its place"
        if roles.missing == "indicate" and any(found.gaps[name] for name in node.columns):
            raise LinmodError(
                f"{node.text} has gaps, and missing= cannot give those a level in an effect after "
                f"|. {instead}, or fill them in."
            )
        if roles.lump:
            counts = counts_in(rows, partial(_level_keys, node, kinds))["count"]
            if (counts < roles.lump).any():
                raise LinmodError(
                    f"lump= cannot pool the rare levels of {node.text}, an effect after |. "
                    f"{instead}, or pool one factor's levels with lump(x, {roles.lump})."
                )


def _level_keys(node: Node, kinds: Mapping[str, Kind], batch: Batch) -> pl.Series:
    return level_keys(node, Evaluator(batch, kinds, {}))


class Holdout(NamedTuple):
    """The rule that set rows aside, so that the same ones can be found again."""

    share: float
    seed: int
    by: str = "rows"  # or unit, copies or time
    columns: tuple[str, ...] = ()  # that give a row its key
    cut: float = 0.0  # the least key that is held out


@frozen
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
    label: str | None = None  # the column that names the rows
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
            label=sample.roles.label,
            n_files=sample.table.n_files,
            headers=sample.table.headers,
        )
