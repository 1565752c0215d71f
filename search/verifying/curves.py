"""Where two curves of one run part."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from gensweep.trainables.metrics.curve import CurvePoint

_SAME = 1e-6  # six digits
_CLOCK = re.compile(
    r"(^|[/_ .-])(time|timestamp|runtime|seconds?|secs?|ms|elapsed|duration|eta|speed|throughput"
    r"|wall|took|latency|sps|fps|mfu|mem|memory|pid)($|[/_ .-])",
    re.IGNORECASE,
)

Curves = dict[str, list[tuple[int, float]]]  # by metric


@dataclass(frozen=True)
class Parting:
    """The first report in which two curves differ."""

    metric: str
    step: int
    then: float | None
    now: float | None

    def __str__(self) -> str:
        then, now = ("missing" if v is None else f"{v:.7g}" for v in (self.then, self.now))
        return f"from step {self.step}, where {self.metric} was {then} and is {now}"


def by_metric(points: Sequence[CurvePoint]) -> Curves:
    curves: Curves = defaultdict(list)
    for step, _, values in points:
        for name, value in values.items():
            curves[name].append((step, value))
    return dict(curves)


def clocks_among(curves: Curves, goals: Collection[str]) -> list[str]:
    """Return the metrics that are called as times or memory are. No two runs share those."""
    return [name for name in curves if _CLOCK.search(name) and name not in goals]


def first_parting(
    then: Curves, now: Curves, ignored: Collection[str], stages: Sequence[str]
) -> Parting | None:
    """Return where they first differ, in the metrics that both have."""
    partings = [_parting(name, then[name], now[name]) for name in then if name in now]
    found = [parting for parting in partings if parting and parting.metric not in ignored]
    positions = {stage: position for position, stage in enumerate(stages)}
    return min(
        found,
        key=lambda parting: (positions.get(parting.metric.partition("/")[0], 0), parting.step),
        default=None,
    )


def _parting(
    metric: str, then: Sequence[tuple[int, float]], now: Sequence[tuple[int, float]]
) -> Parting | None:
    for old, new in zip_longest(then, now):
        if old is None or (new is not None and new[0] < old[0]):
            return Parting(metric, new[0], None, new[1])
        if new is None or old[0] < new[0]:
            return Parting(metric, old[0], old[1], None)
        if not math.isclose(old[1], new[1], rel_tol=_SAME, abs_tol=1e-12):
            return Parting(metric, old[0], old[1], new[1])
    return None
