"""How the p-values that allow for a search stand beside the plain ones."""

import math
from collections.abc import Iterator, Sequence

from linmod.errors import listing
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import Search
from linmod.inference.coefficients import Coefficient
from linmod.render.numbers import r_p_values, stars
from linmod.selection.after_search import ROBUST

HEADER = "After search"


def beside(search: Search | None, table: Sequence[Coefficient]) -> list[float | None] | None:
    """A term's p-value stands in its first row that has an estimate. None if there are none."""
    if not (search and search.p_values):
        return None
    left = dict(search.p_values)
    return [None if math.isnan(row.estimate) else left.pop(row.term, None) for row in table]


def marks(table: Sequence[Coefficient], after: Sequence[float | None] | None) -> list[str]:
    values = [row.p_value for row in table] if after is None else after
    return ["" if p is None else stars(p) for p in values]


def r_column(after: Sequence[float | None]) -> list[str]:
    texts = iter(r_p_values([p for p in after if p is not None], 3))
    return [HEADER, *("" if p is None else next(texts) for p in after)]


def records(search: Search | None) -> list[dict[str, str | float | None]] | None:
    if search is None or search.p_values is None:
        return None
    pairs = search.p_values.items()
    return [{"term": term, "p_value": None if math.isnan(p) else p} for term, p in pairs]


def reasons(model: LinearModel) -> list[str]:
    """Why a model that a search chose has no such p-values, if there is something to say."""
    if model.search is None:
        return []
    return list(filter(None, [ROBUST if model.robust else model.search.no_p_values]))


def notes(model: LinearModel) -> Iterator[str]:
    if (search := model.search) is None:
        return
    chosen = f"These terms were chosen on these rows, by {search.description}."
    if not search.p_values:
        fit = "deviance" if model.response.has_link else "R-squared"
        yield (
            f"{chosen} The p-values, confidence intervals and {fit} do not allow for that "
            "search, and flatter the model."
        )
        yield from reasons(model)
        return
    yield (
        f'{chosen} "{HEADER}" is the p-value of each whole term given that the search kept it, '
        "and the stars follow it. The plain p-values, confidence intervals and R-squared do not "
        "allow for that search, and flatter the model."
    )
    if untested := [term for term, p in search.p_values.items() if math.isnan(p)]:
        yield (
            f"There is no p-value after the search for {listing(untested)}: the other candidates "
            "explain the same, so the model with every term cannot tell them apart."
        )
