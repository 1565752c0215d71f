"""Patterns to propose for a script that prints its metrics as prose. They are only advice."""

import re
from collections.abc import Collection

from gensweep.trainables.metrics.literals import NUMBER
from gensweep.trainables.metrics.patterns import MARK, compile_pattern
from gensweep.trainables.metrics.printed import RESULT_NAME

_SPLIT = r"train|training|val|valid|validation|dev|eval|test|best"
_NAMED_NUMBER = re.compile(
    r"(?<![\w/.@-])(?:(?P<counter>epoch|step)[ :=\[]+"
    rf"|(?P<name>(?:(?:{_SPLIT}) )?[a-z][\w/@-]*)(?: ?[:=] *|(?<=loss) +|(?<=acc) +))"
    # Neither a time of day, a number with a unit, nor a count such as 98/100 is a metric.
    rf"(?>{NUMBER})(?!:\d|[a-z])(?(name)(?!/))",
    re.IGNORECASE | re.ASCII,
)
_COUNTERS = {"epoch", "step"}
_MOST_PATTERNS = 6


def propose_patterns(lines: Collection[str]) -> dict[str, str]:
    """Return a `metrics` mapping for these lines: `val acc: 0.9` gives `val/acc`."""
    patterns: dict[str, str] = {}
    for match in (match for line in lines for match in _NAMED_NUMBER.finditer(line)):
        name = (match["counter"] or match["name"]).lower().replace(" ", "/")
        value_start = match.start("wrapper" if match["wrapper"] else "number")
        text = re.sub(" +", " ", match.string[match.start() : value_start]) + MARK
        if name not in patterns and (name in _COUNTERS or _reads_one_metric(name, text, lines)):
            patterns[name] = text
    if "epoch" in patterns:
        patterns.pop("step", None)  # it often starts again in each epoch
    if not patterns.keys() - _COUNTERS:
        return {}
    results = [name for name in patterns if name in _COUNTERS or RESULT_NAME.search(name)]
    names = results if {*results} - _COUNTERS else list(patterns)  # the rest are often settings
    return {name: patterns[name] for name in names[:_MOST_PATTERNS]}


def _reads_one_metric(name: str, text: str, lines: Collection[str]) -> bool:
    """Return False for `loss: {number}` if lines start with both `Train:` and `Test:`."""
    pattern = compile_pattern(name, text)
    leads = (line[: match.start()] for line in lines for match in pattern.finditer(line))
    return len({tuple(re.findall(r"[^\W\d]{2,}", lead)) for lead in leads}) == 1
