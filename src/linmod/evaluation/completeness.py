"""Whether a model was fitted on most of its rows, and can predict nearly all new ones."""

from collections.abc import Collection, Mapping

from linmod.design import Sample
from linmod.errors import LinmodError, counted, listing, option
from linmod.evaluation.fit import Fit
from linmod.evaluation.testing import Tested
from linmod.evaluation.verdicts import FAIL, PASS, Verdict

_MOST_UNPREDICTED = 0.05
_INDICATE = 'For prediction alone, missing="indicate" keeps'


def _lost_through(gaps: Mapping[str, int], dropped: int, others: Collection[str]) -> int:
    """At least this many of the dropped rows lack nothing in the other columns."""
    return dropped - sum(count for name, count in gaps.items() if name in others)


def _gappy(gaps: Mapping[str, int], others: Collection[str]) -> str:
    return listing((f"{name} ({n:,})" for name, n in gaps.items() if name not in others), 6)


def check_dot_keeps_rows(sample: Sample, named: Collection[str]) -> None:
    """Refuse where columns that only `.` brought in would drop over half of the rows."""
    named = {*named, *(one.node.text for one in sample.design.filters)}
    named |= sample.design.lags.keys()
    lost = _lost_through(sample.gaps, sample.n_dropped - sample.weightless, named)
    if lost > sample.table.height:
        total = sample.table.height + sample.n_dropped
        raise LinmodError(
            f"Gaps in the columns that `.` stands for would leave {sample.table.height:,} of "
            f"{total:,} rows. The most are in {_gappy(sample.gaps, named)}. Leave those columns "
            f'out as in `y ~ . - x`, or confirm with missing="drop". {_INDICATE} the rows.'
        )


def _lump(fit: Fit, tested: Tested) -> str:
    """A count that pools some level of each factor that had an unseen one."""
    inputs, least = fit.training.inputs, 10
    for text, factor in fit.design.factors.items():
        if text in tested.unseen:
            known = (inputs[name] for name in factor.node.inputs if name in inputs)
            rarest = (round(min(one.shares.values(), default=0) * one.n) for one in known)
            least = max(least, max(rarest, default=0) + 1)
    return option("lump", least)


def completeness(fit: Fit, tested: Tested | None) -> Verdict:
    source, response = fit.provenance, fit.design.terms.response.inputs
    others = [*response, *filter(None, [fit.design.weights, source.unit, source.time])]
    others += [name for name in fit.design.lags if source.gaps.get(name, 0) < 4 * fit.n]
    others += [one.node.text for one in fit.design.filters]
    lost = _lost_through(source.gaps, source.n_dropped - source.weightless, others)
    faults, share = [], 0.0
    if lost > fit.n:
        share = lost / (lost + fit.n)
        faults.append(
            f"Gaps in predictors dropped {share:.0%} of the training rows, most in "
            f"{_gappy(source.gaps, others)}. {_INDICATE} them."
        )
    if tested and tested.within:
        share = 1.0
        faults.append(
            f"No test row got a prediction, as all have levels of {listing(tested.within)} that "
            "training lacks. To predict such rows, fit without that effect."
        )
    elif tested and (count := sum(tested.unpredicted.values())):
        total = count + tested.accuracy.n
        share = max(share, count / total)
        # Every series starts with rows that have none before them.
        first = tested.unpredicted.get("no earlier row", 0)
        if count - first > _MOST_UNPREDICTED * total or 2 * count > total:
            faults.append(
                f"{count:,} of {counted(total, 'test row')} got no prediction, so the other "
                f"verdicts speak only of the rest."
            )
            if "missing" in tested.unpredicted and source.gaps.keys() & set(fit.design.inputs):
                faults.append(f"{_INDICATE} rows with gaps.")
            if tested.unseen and tested.unseen <= fit.design.factors.keys():
                faults.append(f"{_lump(fit, tested)} pools rare levels, and unseen ones with them.")
    if faults:
        return Verdict("completeness", FAIL, "incomplete", share, " ".join(faults))
    rows = f"{1 - share:.1%} of the test rows" if share else "every test row"
    return Verdict("completeness", PASS, "complete", share, f"The model predicts {rows}.")
