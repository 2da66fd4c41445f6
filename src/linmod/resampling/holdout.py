"""Setting rows aside before anything is learned, by the same rules as folds."""

from dataclasses import replace
from functools import partial

import numpy as np

from linmod import seeded
from linmod.arrays import Mask
from linmod.design import Plan
from linmod.design.sample import Holdout
from linmod.errors import LinmodError, check_share
from linmod.io import Batch, Table
from linmod.resampling.groups import Groups, row_columns, share_of_copies
from linmod.resampling.splitters import sorted_times

_STREAM = 2**64  # another than the folds', which deal the remaining rows with the same seed


def choose_holdout(plan: Plan, share: float, seed: int) -> Holdout:
    check_share("holdout", share)
    table, roles, holdout = plan.table, plan.roles, Holdout(float(share), int(seed))
    if roles.time:
        holdout = holdout._replace(by="time", columns=(roles.time,))
        keys = sorted_times(table, roles.time)
    else:
        if unit := roles.unit_column:
            holdout = holdout._replace(by="unit", columns=(unit,))
        elif share_of_copies(table, plan.terms):
            holdout = holdout._replace(by="copies", columns=row_columns(plan.terms))
        else:
            return holdout
        keys = Groups(holdout.columns, holdout.seed + _STREAM).distinct(table)
    if not len(keys) or keys[0] == keys[-1]:
        raise LinmodError(
            f"A holdout by {holdout.columns[0]} needs two of its values or more. Use test=."
        )
    cut = keys[min(len(keys) - round(share * len(keys)), len(keys) - 1)]
    return holdout._replace(cut=float(max(cut, keys[keys > keys[0]][0])))


def held_out(holdout: Holdout, total: int, batch: Batch) -> Mask:
    """`total` is the count of the table's rows."""
    if holdout.by == "rows":
        return seeded.held_out(batch.start, batch.size, total, holdout.share, holdout.seed)
    if holdout.by == "time":
        return np.asarray(batch.numbers(holdout.columns[0]) >= holdout.cut)
    held = Groups(holdout.columns, holdout.seed + _STREAM).keys(batch) >= holdout.cut
    if holdout.by == "unit" and (gaps := batch.missing(holdout.columns[0])) is not None:
        held &= ~gaps  # a row of no known unit may belong to one that trains
    return np.asarray(held)


def split(table: Table, holdout: Holdout) -> tuple[Table, Table]:
    """The rows to train on, and those that are held out."""
    total = table.height
    chosen = partial(held_out, holdout, total)
    if holdout.by == "rows":  # known without reading
        deal = partial(seeded.held_out, total=total, share=holdout.share, seed=holdout.seed)
        held = [int(deal(one.start, one.height).sum()) for one in table.partitions]
    else:
        held = list(table.map(lambda batch: int(chosen(batch).sum()), "Holding out"))
    if not 0 < sum(held) < total:
        raise LinmodError(
            f"A holdout of {holdout.share:g} of {total:,} rows leaves one side empty. "
            "Use more rows."
        )
    rest = [one.height - count for one, count in zip(table.partitions, held, strict=True)]
    train, test = table.filter(lambda batch: ~chosen(batch), rest), table.filter(chosen, held)
    return train, replace(test, notes=())
