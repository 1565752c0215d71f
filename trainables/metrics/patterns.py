"""Metrics in prose, found by the patterns under a sweep's `metrics`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from gensweep.data.errors import brief, first_few
from gensweep.trainables.metrics.curve import OTHER_STEP_NAMES
from gensweep.trainables.metrics.literals import NUMBER, number_in
from gensweep.trainables.metrics.packed import PackedRows
from gensweep.trainables.metrics.reader import ANY_METRIC, Log, MetricReader

MARK = "{number}"

_SIGNS_OF_AN_EXPRESSION = re.compile(r"\\[sdwbS|.(\[]|\(\?|\.[*+]|^\^|[])][*+?]|\S [*+?](?![ *])")
_NAME_STARTS = r"(?<!\w)(?<!\w[/.@-])"
_STEPS = ("step", "epoch", *OTHER_STEP_NAMES)
_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "eval", "test", "best"}


def compile_pattern(name: str, text: str) -> re.Pattern[str]:
    """Return an expression whose group `number`, or else its only group, is the value.

    Raises ValueError with the fix. Text around `{number}` is literal and matches whole names,
    unless it has what only a regular expression would, such as `\\s+`.
    """
    head, mark, tail = text.partition(MARK)
    if mark and not _SIGNS_OF_AN_EXPRESSION.search(head + tail):
        head, tail = _literal_head(head), _literal_tail(tail)
    try:
        pattern = re.compile(head + NUMBER + tail if mark else head)
    except re.error as error:
        raise ValueError(f"the pattern of {name} is no regular expression: {error}") from None
    if MARK in text.replace(MARK, "", 1) or pattern.groups != (2 if mark else 1):
        raise ValueError(f"mark the value of {name} once, with {MARK} or with (...)")
    return pattern


def _literal_head(text: str) -> str:
    if not text:
        return r"(?<![\w.,])\s*+"
    expression = _literal(text.rstrip())
    if re.match(r"\w", text):
        expression = _NAME_STARTS + expression
    if text.endswith(" ") and text[-2:-1].isalnum():  # so that `acc {number}` does not read `acc5`
        expression += r"(?![\d_])"
    return expression + r"\s*+"


def _literal_tail(text: str) -> str:
    ends_in_a_word = re.search(r"\w$", text)
    return _literal(text) + r"(?!\w)" if ends_in_a_word else _literal(text)


def _literal(text: str) -> str:
    return r"\s+".join(map(re.escape, re.split(r"\s+", text)))


class Patterns(MetricReader):
    """A step that stands on a line of its own holds for the lines after it."""

    source = "patterns"

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._texts = patterns
        self._patterns = {name: compile_pattern(name, text) for name, text in patterns.items()}
        self._attempts = [PackedRows()]
        self._step: dict[str, float | str] = {}
        self._words_before = defaultdict[str, set[str]](set)
        self._doubt = ""

    def begin_attempt(self) -> None:
        self._attempts.append(PackedRows())
        self._step = {}

    def see(self, line: str) -> None:
        if not self._patterns:
            return
        found: dict[str, float | str] = {}
        readers: dict[tuple[int, int], str] = {}  # the pattern that has read each place
        for name, pattern in self._patterns.items():
            matches = list(pattern.finditer(line))
            if not matches:
                continue
            found[name] = self._value(name, matches)
            other = readers.setdefault(matches[0].span(_group_of(pattern)), name)
            if other != name and not (other in _STEPS or name in _STEPS):
                self._doubt = (
                    f"The patterns of {other} and {name} read the same number, in {brief(line)}. "
                    "Give each the words that only its own lines have."
                )
        self._step |= {name: found.pop(name) for name in _STEPS if name in found}
        if found:
            self._attempts[-1].append(self._step | found)

    def logs(self, *, has_ended: bool) -> Iterator[Log]:
        remarks, doubt = [], self._doubt
        for name, text in self._texts.items() if has_ended else ():
            words = self._words_before[name]
            named = sorted(words - {""})
            is_mixed = len(named) > 1 or (len(words) > 1 and named[0].lower() in _SPLITS)
            if not words:
                remarks.append(f"The pattern of {name}, {text!r}, matched no line.")
            elif is_mixed and name not in _STEPS and not doubt:
                doubt = (
                    f"The pattern of {name} matches lines of several kinds, as after "
                    f"{first_few(named)}. Put the word that you mean into the pattern, or `^` if "
                    "it starts its line. To read them all as one metric, start it with `.*`."
                )
        yield Log(self.source, self._attempts, remarks, {ANY_METRIC: doubt} if doubt else {})

    def _value(self, name: str, matches: list[re.Match[str]]) -> float | str:
        first, line = matches[0], matches[0].string
        group = _group_of(first.re)
        for match in matches:
            word = re.search(r"([A-Za-z]+)[ _/]$", line[max(0, match.start() - 30) : match.start()])
            self._words_before[name].add(word[1] if word else "")
        text, end = first[group] or "", first.end(group)
        if len({match[group] for match in matches}) > 1 and name not in _STEPS:
            self._doubt = (
                f"The pattern of {name} matches more than once in {brief(line)}. Add the words "
                "before or after the number that you mean."
            )
        elif end == first.end() and re.match(r"[kKMGB]\b|:\d", line[end:]):
            self._doubt = (
                f"The pattern of {name} reads just {text} of {brief(line)}. If you mean that, put "
                f"the {line[end]!r} after the number into the pattern."
            )
        number = number_in(text)
        return text if number is None else number


def _group_of(pattern: re.Pattern[str]) -> str | int:
    return "number" if "number" in pattern.groupindex else 1
