"""The error on rows that a fit did not see."""

import math

from linmod.errors import counted, listing
from linmod.evaluation import verdicts
from linmod.evaluation.validation import Validation
from linmod.render.blocks import Block, Grid, Heading, Items, Paragraph
from linmod.render.evaluation_view import verdict_items
from linmod.render.numbers import number


def errors(result: Validation, *, penalized: bool = False) -> list[Block]:
    own = number(result.std_error)
    if result.searched:
        heading, last = f"Error on unseen rows ({result.method})", "Std. error"
        held = "Penalty" if penalized else "Chosen terms"
        rows = [
            ("Search repeated in each fold", result.mse, own),
            (f"{held} held fixed (flattering)", result.naive_mse, ""),
            ("Full model", result.full_mse, ""),
        ]
    else:
        heading = f"Cross-validation ({result.method}) on {counted(result.n, 'row')}"
        last = "Std. error of MSE"
        rows = [("Validated", result.mse, own), ("On the training rows", result.train_rmse**2, "")]
    by = "" if result.baseline == "the mean" else "by "
    rows.append((f"Predicting {by}{result.baseline}", result.mean_mse, ""))
    rows = [row for row in rows if not math.isnan(row[1])]
    cells = [(label, number(math.sqrt(mse)), number(mse), error) for label, mse, error in rows]
    grid = Grid(("", "RMSE", "MSE", last), cells)
    return [Heading(heading), grid, *_against_full(result), Items(result.notes)]


def _against_full(result: Validation) -> list[Block]:
    if not (against := result.against_full):
        return []
    claims = {"better": "Selecting helped", "worse": "Selecting did harm"}
    claim = claims.get(against.answer, "The folds cannot tell whether selecting helped")
    sentence = (
        f"{claim}: against the full model, MSE changed by {number(against.difference, 3)} "
        f"(95% interval {number(against.lower, 3)} to {number(against.upper, 3)})."
    )
    return [Paragraph(sentence)]


def stability(result: Validation, most: int | None = 40) -> list[Block]:
    """`most` is how many terms are named for each share."""
    by_share: dict[float, list[str]] = {}
    for row in sorted(result.stability, key=lambda row: -row.share):
        by_share.setdefault(row.share, []).append(row.term)
    rows = [
        (f"{share:.0%}", listing(terms, most or len(terms))) for share, terms in by_share.items()
    ]
    return [Grid(("Chosen in", "Terms"), rows, left=(1,))] if rows else []


def validation(result: Validation) -> list[Block]:
    return [*errors(result), *stability(result), verdict_items([verdicts.validation(result)])]
