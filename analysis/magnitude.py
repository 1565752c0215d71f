"""Keeping huge values, such as the loss of a run that is about to diverge, from overflowing."""

LARGEST_DRAWN = 1e300  # beyond it the limits of an axis overflow, so a report shows no value
_LARGEST = 1e100


def clamp_huge(value: float) -> float:
    """Return the value, cut to a size whose square and whose sums are still finite."""
    return min(max(value, -_LARGEST), _LARGEST)
