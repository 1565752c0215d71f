"""Finding fonts for the scripts that matplotlib's own does not have."""

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

_USUAL = "DejaVu Sans"


def cover(figure: Figure) -> set[str]:
    """Give each text the installed fonts that it needs. Returns the characters that none has."""
    lacking = set()
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            families = {c: _family_for(c) for c in text.get_text() if not c.isspace()}
            text.set_fontfamily(list(dict.fromkeys([_USUAL, *filter(None, families.values())])))
            lacking |= {character for character, family in families.items() if not family}
    return lacking


@cache
def _family_for(character: str) -> str | None:
    installed = sorted({font.name for font in font_manager.fontManager.ttflist})
    # Its last resort has a box for every character.
    for family in (_USUAL, *(name for name in installed if "Last Resort" not in name)):
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        if font_manager.get_font(path).get_char_index(ord(character)):
            return family
    return None
