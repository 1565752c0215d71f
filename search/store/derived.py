"""Metrics that `derive` adds to finished runs. They stand among the runs' own."""

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from gensweep.search.definition.derive import Derivation, Underived, curves_of
from gensweep.search.store.records import RunRecord
from gensweep.trainables.metrics.curve import CurvePoint


def _own_names(run: RunRecord) -> set[str]:
    return {*run.metrics, *run.missing} - {*run.derived}


def with_derived(
    run: RunRecord, wanted: Mapping[str, Derivation], read: Callable[[], Iterable[CurvePoint]]
) -> RunRecord:
    """Return the run with just the wanted derived metrics. None takes the place of its own."""
    own = _own_names(run)
    recipes = {
        n: str(how) for n, how in wanted.items() if n not in own and run.status == "finished"
    }
    if recipes == run.derived:
        return run
    needed = {curve for name in recipes for curve in wanted[name].curves}
    curves = curves_of(read() if recipes else [], needed)
    found = {name: wanted[name].of(curves) for name in recipes}
    absent = {name: why for name, why in found.items() if isinstance(why, Underived)}
    return replace(
        run,
        metrics={n: value for n, value in run.metrics.items() if n in own}
        | {n: value for n, value in found.items() if not isinstance(value, Underived)},
        missing={n: why for n, why in run.missing.items() if n in own}
        | {n: why.reason for n, why in absent.items()},
        censored={n: why.censored_at for n, why in absent.items() if why.censored_at is not None},
        derived=recipes,
    )


def why_underivable(wanted: Mapping[str, Derivation], finished: Collection[RunRecord]) -> str:
    """Return the error for a derived metric that these finished runs show to be senseless."""
    reported = {name for run in finished for name in _own_names(run)} if wanted else set()
    measured = {
        n for run in finished for noted in run.measurements.values() for n in noted["metrics"]
    }
    for name, how in wanted.items() if finished else ():
        if name in reported:
            return f"derive.{name}: the runs have a metric of that name already. Rename it."
        for curve in {*how.curves} - (curves := reported - measured):
            nearest = ", ".join(difflib.get_close_matches(curve, sorted(curves), 5, 0))
            return f"derive.{name}: no run has a curve of {curve}. The nearest names are {nearest}."
    return ""
