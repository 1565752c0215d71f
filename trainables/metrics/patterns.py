"""Metrics in prose, found by the patterns under a sweep's `metrics`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from gensweep.data.errors import brief, first_few
from gensweep.trainables.metrics.literals import NUMBER, number_in
from gensweep.trainables.metrics.reader import Log, MetricReader, Record

MARK = "{number}"

_SIGNS_OF_AN_EXPRESSION = re.compile(r"\\[sdwbS|.(\[]|\(\?|\.[*+]|^\^|[] )][*+?]")
_NAME_STARTS = r"(?<!\w)(?<!\w[/.@-])"
_STEPS = ("step", "epoch")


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

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._texts = patterns
        self._patterns = {name: compile_pattern(name, text) for name, text in patterns.items()}
        self._attempts: list[list[Record]] = [[]]
        self._step: dict[str, float | str] = {}
        self._words_before = defaultdict[str, set[str]](set)
        self._remarks: dict[str, str] = {}

    def begin_attempt(self) -> None:
        self._attempts.append([])
        self._step = {}

    def see(self, line: str) -> None:
        found = {
            name: self._value(name, matches)
            for name, pattern in self._patterns.items()
            if (matches := list(pattern.finditer(line)))
        }
        self._step |= {name: found.pop(name) for name in _STEPS if name in found}
        if found:
            self._attempts[-1].append(self._step | found)

    def logs(self, *, has_ended: bool) -> Iterator[Log]:
        remarks = list(self._remarks.values())
        for name, text in self._texts.items() if has_ended else ():
            if not (words := self._words_before[name]):
                remarks.append(f"the pattern of {name}, {text!r}, matched no line.")
            elif len(words - {""}) > 1 and name not in _STEPS:
                remarks.append(
                    f"the pattern of {name} matches after each of the words "
                    f"{first_few(sorted(words - {''}))}. If those are different metrics, put the "
                    "word in the pattern."
                )
        yield Log("patterns", self._attempts, remarks)

    def _value(self, name: str, matches: list[re.Match[str]]) -> float | str:
        first, line = matches[0], matches[0].string
        group: str | int = "number" if "number" in first.re.groupindex else 1
        for match in matches:
            word = re.search(r"([A-Za-z]+)[ _/]$", line[max(0, match.start() - 30) : match.start()])
            self._words_before[name].add(word[1] if word else "")
        text, doubt = first[group] or "", ""
        if len({match[group] for match in matches}) > 1:
            doubt = "matches more than once, and the first counts"
        elif (
            re.match(r"[kKMGB]\b|:\d", line[first.end(group) :]) and first.end(group) == first.end()
        ):
            doubt = f"reads just {text}"
        if doubt:
            self._remarks.setdefault(name, f"the pattern of {name} {doubt}, in {brief(line)}.")
        return text if (number := number_in(text)) is None else number
