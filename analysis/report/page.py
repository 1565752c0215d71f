"""Writing a report: one page that needs nothing else, and its figures and tables as files."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from gensweep.analysis.report import fonts, style
from gensweep.analysis.report.blocks import Block, FigureBlock, Note, TableBlock
from gensweep.analysis.report.canvas import ONE_COLUMN, TWO_COLUMNS, Canvas, render
from gensweep.analysis.report.report_data import ReportData
from gensweep.analysis.report.sections import chapter

PAGE = "report.html"
_OPEN_ROWS, _OPEN_WIDE_ROWS = 30, 8  # a phone shows each row of a wide table as a list
_SCREENS = (350, 560, 820)  # pixels; page.html has a rule for each
_CHARACTER, _PADDING, _PROSE = 7.6, 14, 18  # pixels, pixels, and characters to a line


@dataclass
class Report:
    """Every file of a report, by its path from the report's folder."""

    files: dict[str, bytes] = field(default_factory=dict)
    undrawn: set[str] = field(default_factory=set)
    """The characters of its figures that no installed font has."""

    @property
    def warning(self) -> str:
        if not self.undrawn:
            return ""
        return (
            f"No installed font has {' '.join(sorted(self.undrawn)[:30])}, so the figures show "
            "boxes there. Install one that does, such as Noto, and delete matplotlib's cache "
            "folder; or give other words under `labels`."
        )


def compose(subjects: Sequence[ReportData], title: str) -> Report:
    report, counts = Report(), Counter[str]()
    with style.styled():
        parts = [chapter(subject) for subject in subjects]
        layouts = [_Layout(subject, report, counts) for subject in subjects]
        # Every finding comes before any evidence, and is numbered so.
        openings = [layout.place(part[0]) for layout, part in zip(layouts, parts, strict=True)]
        chapters = [
            {
                "subject": layout.subject,
                "anchors": layout.anchors,
                "opening": opening,
                "sections": [layout.section(s.title, s.blocks) for s in sections],
            }
            for layout, opening, (_, sections) in zip(layouts, openings, parts, strict=True)
        ]
    source, script = (
        resources.files(__package__).joinpath(name).read_text("utf-8")
        for name in ("page.html", "page.js")
    )
    templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters["with_code"] = with_code
    page = templates.from_string(source).render(
        title=title,
        descriptions=dict.fromkeys(filter(None, (subject.description for subject in subjects))),
        chapters=chapters,
        warning=report.warning,
        script=script,
        script_hash=_encoded(hashlib.sha256(script.encode()).digest()),
        version=metadata.version("gensweep"),
    )
    report.files[PAGE] = page.encode(errors="replace")
    return report


def save(files: Mapping[str, bytes], folder: Path) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder / PAGE


def with_code(text: str) -> Markup:
    """Return text as HTML, with what stands between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


class _Layout:
    """Numbers a chapter's blocks, adds their files to the report, and describes them."""

    def __init__(self, subject: ReportData, report: Report, counts: Counter[str]) -> None:
        self.subject, self._report, self._counts = subject, report, counts
        self.anchors: dict[str, tuple[str, str]] = {}
        """An id and a link's text, by the name of a block or a section."""
        self._drawn: dict[str, tuple[str, str]] = {}  # the same, by a figure's picture

    def section(self, title: str, blocks: Sequence[Block]) -> dict[str, Any]:
        anchor, _ = self._number("Section")
        self.anchors[title] = anchor, title
        return {"title": title, "anchor": anchor, "blocks": self.place(blocks)}

    def place(self, blocks: Sequence[Block]) -> list[dict[str, Any]]:
        return list(filter(None, map(self._describe, filter(None, blocks))))

    def _describe(self, block: Block) -> dict[str, Any]:
        if isinstance(block, str | Note):
            return {"note": Note(block, "plain") if isinstance(block, str) else block}
        own = self._table(block) if isinstance(block, TableBlock) else self._figure(block)
        if (picture := own.get("narrow")) and picture in self._drawn:
            self.anchors[block.name] = self._drawn[picture]  # links lead to where it first stood
            return {}
        anchor, title = self.anchors[block.name] = self._number(
            "Table" if "table" in own else "Figure"
        )
        self._drawn[picture or ""] = anchor, title
        return {"anchor": anchor, "title": title, "caption": block.caption, **own}

    def _number(self, kind: str) -> tuple[str, str]:
        self._counts[kind] += 1
        return f"{kind.lower()}-{self._counts[kind]}", f"{kind} {self._counts[kind]}"

    def _keep(self, folder: str, name: str, files: Mapping[str, bytes]) -> dict[str, str]:
        """Returns the path of each file, by its ending."""
        words = re.findall(r"[a-z0-9_]+", f"{self.subject.title} {name}".lower())
        stem = f"{folder}/{'-'.join(words)[:120]}"
        while any(stem + ending in self._report.files for ending in files):
            stem += "_"
        self._report.files |= {stem + ending: content for ending, content in files.items()}
        return {ending: stem + ending for ending in files}

    def _figure(self, block: FigureBlock) -> dict[str, Any]:
        files: dict[str, bytes] = {}
        for ending, width in (("", TWO_COLUMNS), ("-narrow", ONE_COLUMN)):
            figure = block.draw(Canvas(width, self.subject.label))
            self._report.undrawn |= fonts.cover(figure)
            files |= {f"{ending}.{kind}": content for kind, content in render(figure).items()}
        paths = self._keep("figures", block.name, files)
        return {
            "links": {e[1:].replace(".", "-"): path for e, path in paths.items()},
            "narrow": _encoded(files["-narrow.png"]),
            "wide": _encoded(files[".png"]) if len(figure.axes) > 1 else None,
        }

    def _table(self, block: TableBlock) -> dict[str, Any]:
        files = {f".{kind}": content for kind, content in block.files().items()}
        rows = list(enumerate(block.shown.to_numpy().tolist()))
        needed = _pixels_for(block.shown) + 80 * bool(block.evidence)
        is_long = needed > _SCREENS[0] and len(rows) > _OPEN_WIDE_ROWS + 4 and not block.evidence
        opened = _OPEN_WIDE_ROWS if is_long else _OPEN_ROWS
        return {
            "links": {e[1:]: path for e, path in self._keep("tables", block.name, files).items()},
            "table": block,
            "rows": rows[:opened],
            "more_rows": rows[opened:],
            "wider_than": [screen for screen in _SCREENS if needed > screen],
        }


def _pixels_for(table: pd.DataFrame) -> float:
    """The least width at which a table still reads well. On a narrower screen its rows stack."""
    total = 0.0
    for name, column in table.items():
        word = max(map(len, str(name).split()), default=0)
        total += _PADDING + _CHARACTER * min(_PROSE, max(word, *map(len, column)))
    return total


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()
