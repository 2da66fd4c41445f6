"""Which columns a formula needs, reading them, and what to do about those that are in the way."""

from __future__ import annotations

import math
import operator
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import TypeVar, get_args

import numpy as np

from linmod import defaults
from linmod.design.lookalikes import check_groups
from linmod.design.outcomes import as_column, outcomes_of, with_outcomes
from linmod.design.subset import in_subset, marked
from linmod.design.timeline import Timeline, with_lags
from linmod.errors import ColumnError, LinmodError, check_choice, check_count, option, quoted
from linmod.formula import Formula, Terms, expand
from linmod.formula.nodes import WORDS, Chain, Constant, Dot, Name, Node, Unary, Word
from linmod.formula.terms import crossed_parts, split_effects
from linmod.frozen import frozen, replace
from linmod.io import ColumnRequest, Dataset, Table
from linmod.io.batch import Batch
from linmod.transforms.dates import AsDate
from linmod.transforms.factor import AsFactor, Labelling
from linmod.transforms.lags import earlier_columns
from linmod.transforms.parsing import parse_formula, with_columns

R = TypeVar("R")


@frozen
class Roles:
    """The columns with a job outside the formula, and how gaps and rare levels are handled."""

    weights: str | None = None
    cluster: str | Sequence[str] | None = None
    folds: str | None = None
    missing: str | None = None  # as "drop", but refuses where a dot alone would drop most rows
    lump: int | None = None
    unit: str | None = None
    time: str | None = None
    by: str | None = None  # whose every value gets a model
    label: str | None = None  # that names the rows
    sampling: bool = False  # whether the weights count the cases that a row stands for
    two_labels: bool = False  # whether the response may be one of two labels
    decide: bool = False  # whether linmod settles look-alike labels and the dot's columns itself

    def __post_init__(self) -> None:
        if self.missing is not None:
            check_choice("missing", self.missing, get_args(defaults.Missing))
        if self.lump is not None:
            check_count("lump", self.lump, 1)
        named = [
            (role, getattr(self, role))
            for role in ("weights", "folds", "unit", "time", "by", "label")
        ]
        for role, name in [*named, *(("cluster", name) for name in self.clusters)]:
            if name is not None and not (isinstance(name, str) and name):
                raise LinmodError(
                    f"{role} must be the name of a column in the data. Add the values to the "
                    f"table as a column, and name it, as in {option(role, role[0])}."
                )

    @cached_property
    def clusters(self) -> tuple[str, ...]:
        return cluster_columns(self.cluster)

    @property
    def unit_column(self) -> str | None:
        """As given, or else the first cluster that is not the time."""
        implied = sorted(self.clusters, key=lambda name: name == self.time)
        return self.unit or next(iter(implied), None)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        names = (self.weights, *self.clusters, self.folds, self.unit, self.time, self.by)
        return tuple(dict.fromkeys(filter(None, names)))


def cluster_columns(cluster: str | Sequence[str] | None) -> tuple[str, ...]:
    if cluster is None:
        return ()
    names = cluster if isinstance(cluster, list | tuple) else [cluster]
    if not (names and all(isinstance(name, str) for name in names)):
        raise LinmodError(
            "cluster must be the name of a column in the data, or a list of two. Add the values to "
            f"the table as a column, and name it, as in {option('cluster', 'c')}."
        )
    return tuple(dict.fromkeys(map(str, names)))


@frozen
class Plan:
    terms: Terms
    roles: Roles
    table: Table
    left_out: Mapping[str, str]  # with the reason for each
    timeline: Timeline | None = None  # once the table has the columns of its lags
    outcomes: tuple[str, ...] = ()


def has_dot(formula: Formula) -> bool:
    return Dot() in formula.predictors.walk()


def plan(formula: Formula, dataset: Dataset, roles: Roles, without: Mapping[str, str]) -> Plan:
    """Expand the formula and read the columns that it uses. The dot leaves out those `without`."""
    header = dataset.header
    formula = _with_words_settled(formula, dataset)
    formula, labelled = as_column(formula) if roles.two_labels else (formula, False)
    # A column goes by the formula's spelling of it, where there is one.
    spelling: dict[int, str] = {}
    for name in (*formula.columns, *roles.columns):
        if spelling.setdefault(header.position(name), name) != name:
            raise LinmodError(
                f"{quoted(spelling[header.position(name)])} and {quoted(name)} name the same "
                "column. Spell it one way."
            )
    levels = {name for node in split_effects(formula.predictors)[1] for name in node.sources}
    # Folds that go forward in time have seen the earlier dates, and every unit's earlier rows.
    seen = {roles.time, roles.unit} if roles.decide and roles.time else set()
    levels |= {name for side in formula.first_stage for name in side.sources}
    taken = {roles.label, *formula.response.sources, *({*roles.columns} - seen), *levels}
    names = [spelling.get(position, name) for position, name in enumerate(header.names)]
    dot = [name for name in names if name not in taken] if has_dot(formula) else []
    left_out = {name: "it holds row names or an index" for name in dot if name in header.unnamed}
    left_out |= {name: why for name, why in without.items() if name in dot}
    terms = expand(formula, [name for name in dot if name not in left_out])

    _check_constants(terms, dataset)
    as_labels, as_text = _labelled(terms.nodes), _formatted_dates(terms.nodes)
    as_text |= {roles.unit} - {roles.time, *formula.columns} if roles.unit else set()
    as_text |= set(formula.response.sources) if labelled else set()
    as_labels = (as_labels | _only_levels(terms)) - {roles.time, roles.weights}
    sources = (name for node in (*terms.nodes, *terms.absorbed) for name in node.sources)
    wanted = dict.fromkeys(sources, ColumnRequest())
    for name in wanted.keys() & {*as_text, *as_labels, *terms.response.sources}:
        wanted[name] = ColumnRequest(
            "text" if name in as_text else None,
            labels=name in as_labels,
            codes=name in terms.response.sources
            and not (roles.two_labels and terms.response == Name(name)),
        )
    for name in roles.columns:  # as text, an id of 19 digits keeps them all
        wanted.setdefault(
            name, ColumnRequest(None if name in (roles.weights, roles.time) else "text")
        )
    if roles.label:
        header.position(roles.label)
    table = marked(dataset.load(wanted), dataset)
    table = table if earlier_columns((*terms.nodes, *terms.absorbed)) else in_subset(table)
    if outcomes := outcomes_of(table, terms.response) if roles.two_labels else ():
        table = with_outcomes(table, terms.response.sources[0], outcomes)
    if roles.time and table.types[roles.time].kind not in ("number", "date", "timestamp"):
        raise LinmodError(
            f"time must be a column of dates or numbers, and {quoted(roles.time)} holds labels. "
            "If they are dates, say how they are written, as with "
            f"{option('date_format', '%G-W%V')} for 2020-W41."
        )
    for name in dot:
        if name in table.types and table.types[name].identifier:
            left_out[name] = "an identifier: its text differs in nearly every row"
    for name in _row_counters(table, set(dot) - seen) if roles.decide else ():
        left_out[name] = "it only counts the rows. To use it, name it in the formula"
    if left_out:
        terms = expand(formula, [name for name in dot if name not in left_out])
    left_out = {name: why for name, why in left_out.items() if name not in formula.columns}
    check_groups(table, _grouping_columns(formula, terms, roles))
    return Plan(terms, roles, table, left_out, outcomes=outcomes)


def _row_counters(table: Table, columns: Collection[str]) -> list[str]:
    """Those that run 0, 1, 2 or 1, 2, 3 down all the rows."""
    starts = {
        name: values[0]
        for name, values in table.sample.items()
        if name in columns and len(values) > 2
        if values[0] in (0, 1) and np.ptp(values) == table.height - 1
    }

    def counting(batch: Batch) -> set[str]:
        places = batch.start + np.arange(batch.size)
        return {name for name, at in starts.items() if (batch.numbers(name) == places + at).all()}

    found = table.reduce(counting, operator.and_, "Checking rows") if starts else ()
    return [name for name in starts if name in found]


def _grouping_columns(formula: Formula, terms: Terms, roles: Roles) -> list[str]:
    """Those whose labels make groups of rows. One that the formula wraps has been seen to."""
    parts = (part for node in terms.absorbed for part in crossed_parts(node))
    names = [*(part.name for part in parts if isinstance(part, Name)), *roles.columns]
    calls = (node for node in formula.predictors.walk() if isinstance(node, AsFactor))
    exact = {name for call in calls for name in call.sources}
    return [name for name in dict.fromkeys(names) if name not in exact]


def with_timeline(plan: Plan) -> Plan:
    """Joins the lags on. That comes before any row is dropped or held out."""
    nodes, roles = (*plan.terms.nodes, *plan.terms.absorbed), plan.roles
    if not (lags := earlier_columns(nodes)):
        return plan
    if not roles.time:
        raise LinmodError(
            "lag() and diff() go by a column of times, never by the order of the rows. Name it "
            "with time=, and for a panel give unit= too."
        )
    if taken := [name for name in lags if name in plan.table.types]:
        raise LinmodError(f"The data has a column called {quoted(taken[0])} too. Rename it.")
    unit = roles.unit_column if roles.unit_column != roles.time else None
    table, timeline = with_lags(plan.table, lags.values(), roles.time, unit)
    return replace(plan, table=in_subset(table), timeline=timeline)


def _with_words_settled(formula: Formula, dataset: Dataset) -> Formula:
    """A word such as pi is a column where one has exactly that name, and else a constant."""
    names = WORDS.keys() & {*dataset.header.names, *formula.columns}
    sides = [with_columns(side, names) for side in formula.sides]
    formula = Formula(sides[0], sides[1], tuple(sides[2:]))
    for word in (node for side in sides for node in side.walk() if isinstance(node, Word)):
        if word.word in names or isinstance(word.value, str) or not math.isfinite(word.value):
            continue
        for position in dataset.header.matches(word.word):
            if (column := dataset.header.names[position]) not in formula.columns:
                raise LinmodError(
                    f"{word.text} may mean the column {quoted(column)} or the constant. Write "
                    f"{Name(column).text} for the column, or else {Constant(word.value).text}."
                )
    return formula


def _check_constants(terms: Terms, dataset: Dataset) -> None:
    """In log(2005), a column's name has lost its backticks."""
    for node in terms.nodes:
        for part in () if node.columns else node.walk():
            if isinstance(part, Constant) and dataset.has(name := part.text.strip('"')):
                raise LinmodError(
                    f"{node.text} names no column, so it is the same in every row. For the column "
                    f"{quoted(name)}, write {Name(name).text} in place of {part.text}."
                )


def _formatted_dates(nodes: Collection[Node]) -> set[str]:
    """The columns that stand only in as.Date(x, format), which reads their text itself."""
    parts = [part for node in nodes for part in node.walk()]
    read = Counter(
        one.operand for one in parts if isinstance(one, AsDate) and one.argument("format")
    )
    uses = Counter(part for part in parts if read and isinstance(part, Name))
    return {column.name for column, count in uses.items() if read[column] == count}


def _only_levels(terms: Terms) -> set[str]:
    """The columns that only name the levels of absorbed effects."""
    parts = [part for node in terms.absorbed for part in crossed_parts(node)]
    others = (*terms.nodes, *(part for part in parts if not isinstance(part, Name)))
    named = {part.name for part in parts if isinstance(part, Name)}
    return named and named.difference(*(node.sources for node in others))


def _labelled(nodes: Collection[Node]) -> set[str]:
    """The columns that the formula itself calls labels."""
    calls = (call for node in nodes for call in node.walk() if isinstance(call, Labelling))
    wrapped = [operand for call in calls for operand in call.operands]
    bare = {node.name for node in nodes if isinstance(node, Name)}
    return {node.name for node in wrapped if isinstance(node, Name) and node.name not in bare}


def past_obstacles(
    attempt: Callable[[Formula, Mapping[str, str]], R], formula: Formula, *, decide: bool = False
) -> R:
    """What `attempt` gives for a formula, and for columns to leave out of its dot, with reasons.

    A refused column leaves the dot where the formula names it within a function, as the refusal
    advises. With `decide`, so does any that cannot be read.
    """
    left_out: dict[str, str] = {}
    while True:
        try:
            return attempt(formula, left_out)
        except ColumnError as error:
            spare = {
                name: f"it cannot be read. {why.removesuffix('.')}"
                for name, why in error.problems.items()
                if has_dot(formula) and name not in left_out
                if name in formula.predictors.sources
                or (decide and error.unreadable and name not in formula.columns)
            }
            if not spare:
                raise _refusal(attempt, formula, left_out, error) from None
            left_out |= spare


def _refusal(
    attempt: Callable[[Formula, Mapping[str, str]], object],
    formula: Formula,
    left_out: Mapping[str, str],
    error: ColumnError,
) -> LinmodError:
    """Tries the formula without each column that is refused, until none is."""
    problems = error.problems
    while shorter := _without(formula, problems):
        try:
            attempt(parse_formula(shorter), left_out)
        except ColumnError as further:
            if further.problems.keys() <= problems.keys():
                break
            problems = further.problems | problems
        except LinmodError as further:
            return LinmodError(f"{ColumnError(problems)} Besides: {further}")
        else:
            them = "them" if len(problems) > 1 else "it"
            return LinmodError(
                f"{ColumnError(problems)} This formula does without {them}: {shlex.quote(shorter)}"
            )
    return ColumnError(problems)


def _without(formula: Formula, columns: Collection[str]) -> str | None:
    """None where nothing would be left to fit."""
    if formula.first_stage:  # or where other terms would make another study
        return None
    refused = set(columns)
    named = expand(formula, [])
    using = {text for text, node in named.variables.items() if refused & set(node.sources)}
    effects = tuple(node for node in named.absorbed if refused.isdisjoint(node.sources))
    if not has_dot(formula):
        terms = named.only(term for term in named.terms if using.isdisjoint(term))
        return replace(terms, absorbed=effects).text if terms.terms else None
    side, names = split_effects(formula.predictors)[0], tuple(map(Name, columns))
    labels = [":".join(term) for term in named.terms if using.intersection(term)]
    is_sum = isinstance(side, Chain) and side.operators[0] in "+-"
    if Dot() in (side.children if is_sum else [side]):
        labels = [*(name.text for name in names), *labels]
    else:
        side = _with_dot(side, Unary("(", Chain((Dot(), *names), ("-",) * len(names))))
    after = " | " * bool(effects) + " + ".join(node.text for node in effects)
    return f"{formula.response.text} ~ {' - '.join(dict.fromkeys([side.text, *labels]))}{after}"


def _with_dot(node: Node, dot: Node) -> Node:
    return dot if isinstance(node, Dot) else node.rebuilt(partial(_with_dot, dot=dot))
