"""Writing a report: one page that needs nothing else, and its figures and tables as files."""

import base64
import re
from collections.abc import Mapping, Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2

from gensweep.analysis.report import style
from gensweep.analysis.report.blocks import Block, TableBlock
from gensweep.analysis.report.sections import sections
from gensweep.analysis.report.subject import Subject

PAGE = "report.html"
_MOST_ROWS = 60
_PIXELS_PER_INCH = 105


def compose(subjects: Sequence[Subject], title: str) -> dict[str, bytes]:
    """Every file of a report, by its path from the report's folder."""
    files: dict[str, bytes] = {}
    with style.styled():
        chapters = [
            {
                "subject": subject,
                "sections": [
                    (section.title, [_place(block, subject, files) for block in section.blocks])
                    for section in sections(subject)
                ],
            }
            for subject in subjects
        ]
    source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = template.render(title=title, chapters=chapters, version=metadata.version("gensweep"))
    return {**files, PAGE: page.encode(errors="replace")}


def save(files: Mapping[str, bytes], folder: Path) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder / PAGE


def _place(block: Block, subject: Subject, files: dict[str, bytes]) -> dict[str, Any]:
    """Add a block's files to `files`, and return what the page needs to show it."""
    if isinstance(block, str):
        return {"text": block}
    own, folder = block.files(), "tables" if isinstance(block, TableBlock) else "figures"
    words = re.findall(r"[a-z0-9_]+", f"{subject.title} {block.name}".lower())
    stem = f"{folder}/{'-'.join(words)[:120]}"
    while any(f"{stem}.{kind}" in files for kind in own):
        stem += "_"
    files |= {f"{stem}.{kind}": content for kind, content in own.items()}
    shared = {"caption": block.caption, "links": {kind: f"{stem}.{kind}" for kind in own}}
    if isinstance(block, TableBlock):
        rows = block.shown.to_numpy().tolist()
        more = max(0, len(rows) - _MOST_ROWS)
        return shared | {"header": list(block.shown), "rows": rows[:_MOST_ROWS], "more": more}
    width = round(block.figure.get_figwidth() * _PIXELS_PER_INCH)
    return shared | {"image": base64.b64encode(own["png"]).decode(), "width": width}
