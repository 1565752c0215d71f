"""Whether a run had stopped learning when it ended."""

from collections.abc import Sequence

_LAST_PART = 0.1
STILL_IMPROVING = 0.02  # a late rise of an accuracy by more than this is no noise


def late_rise(curve: Sequence[tuple[int, float]]) -> float:
    """How far the last value lies above the best one before the last tenth of training."""
    if not curve:
        return 0.0
    end, last = curve[-1]
    return last - max((v for step, v in curve if step <= (1 - _LAST_PART) * end), default=last)
