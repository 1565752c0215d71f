"""What the reader has chosen, as the keys of the page's address say it.

`show=3~2,other/5~0` ticks config 3 in colour 2, and config 5 of the sweep `other` in colour 0.
`is.NAME`, `min.NAME` and `max.NAME` filter by a parameter, and `sort=-NAME` sorts downwards.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from gensweep.analysis.report.style import PALETTE
from gensweep.analysis.text import format_value

# After the report's own come some of Paul Tol's, which are also chosen to be told apart.
COLORS = (*PALETTE, "#882255", "#999933", "#332288", "#44AA99", "#AA4499", "#8C564B", "#777777")
MOST_TICKED = 28


class Ticks:
    """The configs whose curves the reader wants, each with the colour that it got when ticked."""

    def __init__(self, address: Mapping[str, str]) -> None:
        self.colors: dict[str, int] = {}
        for token in filter(None, address.get("show", "").split(",")[:MOST_TICKED]):
            name, _, color = token.partition("~")
            self.colors[name] = _whole_number(color) if color.isdecimal() else self.color_for(name)

    def color_for(self, name: str) -> int:
        """Return a config's colour: the one that it has, else its own or the next that is free."""
        if name in self.colors:
            return self.colors[name]
        own = _whole_number(name.rpartition("/")[2]) - 1
        choices = [(own + step) % len(COLORS) for step in range(len(COLORS))]
        return next((color for color in choices if color not in self.colors.values()), choices[0])

    def add(self, name: str) -> None:
        self.colors[name] = self.color_for(name)


def _whole_number(text: str) -> int:
    return int(text[:9]) if text.isdecimal() else 0


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Filters:
    """The conditions on parameters."""

    def __init__(self, address: Mapping[str, str]) -> None:
        self._texts, self._least, self._most = (
            dict[str, str](),
            dict[str, float](),
            dict[str, float](),
        )
        for key, text in address.items():
            kind, _, name = key.partition(".")
            if kind == "is":
                self._texts[name] = text
            elif kind in ("min", "max") and not math.isnan(_number(text)):
                (self._least if kind == "min" else self._most)[name] = _number(text)

    def admit(self, setting: Mapping[str, Any]) -> bool:
        return all(self._checks(setting))

    def _checks(self, setting: Mapping[str, Any]) -> Iterator[bool]:
        for name, text in self._texts.items():
            yield name in setting and format_value(setting[name]) == text
        for name in {*self._least, *self._most}:
            least, most = self._least.get(name, -math.inf), self._most.get(name, math.inf)
            yield is_number(setting.get(name)) and least <= setting[name] <= most


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def page_asked(address: Mapping[str, str], key: str, pages: int) -> int:
    return min(pages, max(1, _whole_number(address.get(key, ""))))
