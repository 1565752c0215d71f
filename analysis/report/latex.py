"""A table of text as LaTeX that fits the page that it is put on."""

import unicodedata
from collections.abc import Collection, Iterable
from itertools import zip_longest

import pandas as pd

from gensweep.analysis.text import printable

Cells = Collection[tuple[int, int]]  # by row and column

_WRAPPED_FROM = 40  # characters
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)


def _greek_letter(name: str) -> str:
    case = "SMALL" if name.islower() else "CAPITAL"
    return unicodedata.lookup(f"GREEK {case} LETTER {name.lower().replace('lambda', 'lamda')}")


_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # at the start of a row, it would be read as an option of the `\\` before
        "*": "{*}",
        # pdfLaTeX stops at each of these.
        "−": "$-$",
        "±": r"$\pm$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "≠": r"$\neq$",
        "≈": r"$\approx$",
        **{_greek_letter(name): f"$\\{name}$" for name in _GREEK.split()},
    }
)


def tabular(table: pd.DataFrame, bold: Cells = (), note: str = "", underlined: Cells = ()) -> str:
    """Return the table as LaTeX. The `note` stands below the last rule."""
    looks = dict.fromkeys(bold, "textbf") | dict.fromkeys(underlined, "underline")
    rows = (
        _row(cells, [looks.get((row, column)) for column in range(len(cells))])
        for row, cells in enumerate(table.to_numpy())
    )
    footer = rf"\multicolumn{{{len(table.columns)}}}{{l}}{{\footnotesize {_cell(note)}}} \\"
    lines = [
        r"% Needs \usepackage{booktabs}. With graphicx too, a wide table shrinks to fit the line.",
        r"{\providecommand{\resizebox}[3]{#3}%",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(table.columns)}}}",
        r"\toprule",
        _row(table.columns),
        r"\midrule",
        *rows,
        r"\bottomrule",
        *([footer] if note else []),
        r"\end{tabular}}}",
    ]
    return "\n".join(lines) + "\n"


def _row(cells: Iterable[object], looks: Iterable[str | None] = ()) -> str:
    pairs = zip_longest((_cell(str(cell)) for cell in cells), looks)
    return " & ".join(rf"\{look}{{{text}}}" if look else text for text, look in pairs) + r" \\"


def _cell(text: str) -> str:
    escaped = printable(" ".join(text.split())).translate(_ESCAPES)
    if len(text) < _WRAPPED_FROM:
        return escaped
    return rf"\parbox[t]{{18em}}{{\raggedright {escaped}\strut}}"
