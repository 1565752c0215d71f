"""One parser's reading of one command line: the words that it gets, and what it makes of them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from .defaults import UNKNOWN
from .options import Option, key_of, of_argparse
from .spelling import Spelling, spell

SPELLED_MARK = "--- gensweep gives the parser: "


class Sent:
    """A parameter, as it stands in the command."""

    def __init__(self, name: str, value: Any, option: str | None, words: list[str]) -> None:
        """`option` is as it was typed, with its dashes. Hydra's `name=value` has none."""
        self.name, self.value, self.option, self.words = name, value, option, words

    def place_in(self, words: list[str]) -> int | None:
        for place in range(len(words) if self.words else 0):
            if words[place : place + len(self.words)] == self.words:
                return place
        return None

    def spelling_for(self, options: Sequence[Option]) -> Spelling | None:
        if self.option is None:
            return None
        return spell(options, self.option, self.value, is_apart=len(self.words) == 2)


class Respelling:
    """Replaces the words that were sent by those that a parser wants, and checks the result."""

    def __init__(
        self, options: Sequence[Option], words: list[str], note: Callable[[str, str, Any], None]
    ) -> None:
        self._options, self._note = options, note
        self.words = list(words)
        self.unknown: list[Sent] = []
        """What stands among the words, and is none of the options."""
        self._others = list(words)  # the words that the sweep did not send
        self._expected: list[tuple[str, Spelling, bool]] = []

    def respell(self, all_sent: Sequence[Sent], may_move: bool) -> None:
        """With `may_move` a list goes last, where it cannot swallow a positional argument."""
        before, last = list(self.words), []
        for sent in all_sent:
            place, spelling = sent.place_in(self.words), sent.spelling_for(self._options)
            if spelling is None:
                is_known = any(sent.option in option.strings for option in self._options)
                if place is not None and sent.option and not is_known:
                    self.unknown.append(sent)
                continue
            is_here = place is not None or not sent.words
            self._expected.append((sent.name, spelling, is_here))
            start = sent.place_in(self._others)
            if start is not None:
                del self._others[start : start + len(sent.words)]
            if not is_here or spelling.words is None:
                continue
            words, place = spelling.words, place or 0
            if may_move and spelling.option.takes_many:
                last += words
                words = []
            self.words[place : place + len(sent.words)] = words
        end = self.words.index("--") if "--" in self.words else len(self.words)
        self.words[end:end] = last
        if _split(self.words) != _split(before):
            import shlex

            shown = shlex.join(self.words).replace("\n", " ").replace("\r", " ")
            sys.stderr.write(f"{SPELLED_MARK}{shown}\n")

    def respell_before(self, subcommands: Mapping[str, Any], all_sent: Sequence[Sent]) -> None:
        """Spell the main parser's own options, which must stand before the subcommand."""
        start = next((at for at, word in enumerate(self.words) if word in subcommands), None)
        if start is None:
            return
        theirs = list(of_argparse(subcommands[self.words[start]]))
        self.words, tail = self.words[:start], self.words[start:]
        own = [sent for sent in all_sent if not sent.spelling_for(theirs)]
        for sent in own:
            place = sent.place_in(tail)
            if place is not None and sent.spelling_for(self._options):
                del tail[place : place + len(sent.words)]
                self.words += sent.words
        self.respell(own, may_move=False)
        self.words += tail

    def note_abbreviations(self) -> None:
        strings = [text for option in self._options for text in option.strings]
        for sent in self.unknown:
            longer = [text for text in strings if text.startswith(str(sent.option))]
            if longer:
                self._note("abbreviation", sent.name, longer)

    def compare(self, parsed: Callable[[str], Any]) -> None:
        """Note what became of each parameter. `parsed` gives what was stored under a `dest`."""
        for name, spelling, is_here in self._expected:
            option = spelling.option
            found = parsed(option.dest)
            if not spelling.accepts(found):
                event = "differs" if is_here else "missing"
                is_a_default_text = isinstance(found, str) and found == option.default
                shown = "its default" if is_a_default_text else repr(found)[:100]  # or a secret
                self._note(event, name, [option.name, shown])
            elif is_here or (option.has_plain_type and not option.is_opaque):
                self._note("arrived", name, None)

    def left_out(self, option: Option, parsed: Callable[[str], Any], *, is_preset: bool) -> Any:
        """Return what an option ends with when the sweep does not set it, or UNKNOWN.

        `is_preset` says that the parser began with values of the script's own.
        """
        names = [name for name, sent, _ in self._expected if sent.option.dest == option.dest]
        if not names:
            return parsed(option.dest)
        strings = [s for other in self._options if other.dest == option.dest for s in other.strings]
        is_its_own = key_of(names[0]) in map(key_of, [option.dest, *strings])
        is_set_twice = any(_may_set(word, strings) for word in self._others)
        if is_preset or option.has_other_sources or is_set_twice or not is_its_own:
            return UNKNOWN
        if isinstance(option.default, str) and option.type in (int, float):
            with suppress(ValueError):
                return option.type(option.default)
        return option.default


def _may_set(word: str, strings: Sequence[str]) -> bool:
    """Return whether a word may be one of these options, or a file of further words."""
    start = word.partition("=")[0]
    if start.startswith("--"):
        return len(start) > 2 and any(text.startswith(start) for text in strings)
    return start.startswith("@") or start in strings or start[:2] in strings


def _split(words: list[str]) -> list[str]:
    """Return the words with `--a=1` as `--a 1`, which means the same."""
    return [part for word in words for part in word.split("=", 1)]
