"""The command `auto`."""

from functools import partial

from linmod import defaults
from linmod.cli.commands.fitting import add_test_rows, fold_scheme, train
from linmod.cli.parser import Command, Group, Parser, add_verdicts, names


def _flags(parser: Parser) -> None:
    add = Group(parser, "model").add
    add("--max-coefficients", "N", "the most that it may have, with the constant", type=int)
    add("--no-interactions", None, "add the effects up", dest="interactions", action="store_false")
    listed = {"type": names, "action": "extend"}
    add("--increasing", "NAMES", "a rise in these never lowers a prediction", **listed)
    add("--decreasing", "NAMES", "a rise in these never raises one", **listed)
    add_test_rows(add)
    add("--folds", "FOLDS", f"a count ({defaults.AUTO_FOLDS}), a column, or none", type=fold_scheme)
    add("--seed", "N", f"for the holdout and the folds ({defaults.SEED})", type=int)
    add("--weights", "COLUMN", "precision weights")
    add("--sampling-weights", "COLUMN", "how many cases each row stands for")
    add("--label", "COLUMN", "name rows by this column")
    add("--unit", "COLUMN", "keep the rows of each patient, firm or the like in one fold")
    add("--time", "COLUMN", "the column of times: a series gets a model that forecasts")
    add("--missing", "HOW", "indicate the gaps (the default), or drop rows with gaps")
    add("--lump", "N", f"pool levels with fewer rows than this ({defaults.AUTO_LUMP})", type=int)
    add("--details", None, "print every row and figure")
    add("--save", "FILE", "write the model, as JSON")
    add("--report", "FILE", "write a report, as HTML")


AUTO = Command(
    "auto",
    "Make a small model, with curves and interactions where they help.",
    "FORMULA FILE...",
    (_flags, add_verdicts),
    partial(train, "auto"),
)
