"""The verb `auto`, which builds its own selector."""

from collections.abc import Sequence
from typing import Unpack

from linmod import defaults
from linmod.api.opening import Scheduler
from linmod.api.parameters import documented
from linmod.api.request import Request
from linmod.api.selection import Selection
from linmod.api.training import run
from linmod.io.dataset import Data
from linmod.io.options import ReadArguments


@documented
def auto(
    formula: str,
    data: Data,
    *,
    max_coefficients: int | None = None,
    interactions: bool = True,
    increasing: str | Sequence[str] | None = None,
    decreasing: str | Sequence[str] | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    label: str | None = None,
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
) -> Selection:
    """Make a small model that predicts well, and repeat all of that in each fold to judge it.

    It deals with gaps, rare levels, dates, skew, curves, interactions and the response's scale.
    The formula only names the response and the inputs. A response of yes or no gets a logistic
    model. The smallest model within noise of the best wins.

    `max_coefficients` is the most that it may have, with the constant.

    `interactions` may be False, so that each input has one effect whatever the others are.

    `increasing` names numbers whose rise must never lower a prediction, in any row.

    `decreasing` names those whose rise must never raise one.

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
    from linmod.selection.auto.procedure import Automating
    from linmod.selection.auto.wishes import Wishes

    request = Request.of(
        auto,
        locals(),
        selector=Automating(Wishes.of(max_coefficients, interactions, increasing, decreasing)),
        missing=missing or "indicate",
        lump=defaults.AUTO_LUMP if lump is None else lump,
    )
    return run(request, data, test, scheduler, reading).selection
