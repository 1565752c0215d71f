"""The parts of the page at an address, as HTML and as charts."""

import hashlib
import marshal
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from gensweep.analysis.report.page import with_code
from gensweep.data.errors import InputError
from gensweep.search.store.database import Store
from gensweep.search.store.records import SweepRecord
from gensweep.search.watching import plots
from gensweep.search.watching.choices import COLORS
from gensweep.search.watching.followed import Followed
from gensweep.search.watching.run_view import find_run, read_file, run_view, shown_stage
from gensweep.search.watching.sweep_view import SweepView

Address = Mapping[str, str]  # the keys of a page's query string
Part = tuple[str, str | plots.Plot]  # by its name: HTML, or a chart

_KEYS_OF_A_SCREEN = ("sweep", "config", "seed", "stage")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["with_code"] = with_code


def _link(address: Address, **changes: object) -> Markup:
    """Return the attributes of a link to the address with these keys changed, or removed by None.

    `data-sets` names the keys that the link decides. The page takes the others from the address
    as it is at the click, which may hold choices that the reader has made since this answer.
    """
    keys = {name: value for name, value in {**address, **changes}.items() if value is not None}
    decided = dict.fromkeys([*_KEYS_OF_A_SCREEN, *changes])
    return Markup('href="?{}" data-sets="{}"').format(urlencode(keys), " ".join(decided))


class Viewer:
    """Answers the page's requests from one store. It is not for several threads at once."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._followed = folder, dict[str, Followed]()

    def parts(self, address: Address, known: str = "") -> list[dict[str, Any]]:
        """Return the page's parts in order. One whose digest is `known` comes without content."""
        if Store.exists(self._folder):
            with Store(self._folder) as store:
                parts = list(self._parts(store, address))
        else:
            parts = [_html(address, "empty", folder=self._folder)]
        # JSON would take longer than all the rest. Version 2 writes equal values alike.
        stamps = (hashlib.sha256(marshal.dumps(part, 2)).hexdigest()[:16] for part in parts)
        return [
            {"name": name, "stamp": stamp, **({} if stamp in known else {"content": content})}
            for (name, content), stamp in zip(parts, stamps, strict=True)
        ]

    def file(self, address: Address) -> bytes:
        with Store(self._folder) as store:
            history = self._follow(store, store.sweep(address.get("sweep", ""))).history
            shown = shown_stage(history, find_run(history, address), address)
            return read_file(history, shown, address.get("name", ""))

    def _follow(self, store: Store, sweep: SweepRecord) -> Followed:
        if sweep.name not in self._followed or not self._followed[sweep.name].catch_up(
            store, sweep
        ):
            self._followed[sweep.name] = Followed(store, sweep)
            self._followed[sweep.name].catch_up(store, sweep)
        return self._followed[sweep.name]

    def _parts(self, store: Store, address: Address) -> Iterator[Part]:
        if "sweep" not in address:
            sweeps = sorted(store.sweeps(), key=lambda s: (s.state != "running", -s.created))
            yield (
                _html(address, "all_sweeps")
                if sweeps
                else _html(address, "empty", folder=self._folder)
            )
            for followed in map(partial(self._follow, store), sweeps):
                sweep, lines = followed.history.sweep, followed.answer()[1]
                card = _html(address, "card", sweep=sweep, lines=lines, **followed.progress())
                yield f"card {sweep.uid}", card[1]
            return
        sweep_or_none = store.find_sweep(address["sweep"])
        if sweep_or_none is None:
            yield _html(address, "gone", name=address["sweep"], names=store.sweep_names())
            return
        followed = self._follow(store, sweep_or_none)
        if "config" in address:
            yield from _run_parts(followed, address)
            return
        others = [name for name in store.sweep_names() if name != address["sweep"]]
        other = (
            self._follow(store, store.sweep(address["with"]))
            if address.get("with") in others
            else None
        )
        yield from _sweep_parts(SweepView(followed, address, other), others, address)


def _html(address: Address, part: str, /, **values: Any) -> Part:
    template = _TEMPLATES.get_template("parts.html")
    return part, template.render(part=part, address=address, link=partial(_link, address), **values)


def _sweep_parts(view: SweepView, others: Sequence[str], address: Address) -> Iterator[Part]:
    followed = view.own.followed
    history = followed.history
    html = partial(_html, address, sweep=history.sweep, view=view, **followed.progress())
    yield html("heading")
    yield html("answer", lines=view.own.lines)
    yield html("failures", causes=followed.causes, history=history)
    if overview := view.overview():
        yield "overview", overview
    yield html(
        "controls",
        metrics=view.metrics,
        metric=view.metric,
        filters=view.own.filters(),
        others=others,
    )
    chart, caption = view.curves()
    if chart["data"]:
        yield "curves", chart
    yield html("caption", caption=caption)
    for name, table in zip(("grid", "other_grid"), view.tables, strict=False):
        yield (
            name,
            html("grid", table=table, rows=table.rows(view.metric, view.ticks, view.drawn))[1],
        )


def _run_parts(followed: Followed, address: Address) -> Iterator[Part]:
    try:
        run = find_run(followed.history, address)
    except InputError as error:
        yield _html(address, "no_run", sweep=followed.history.sweep, message=str(error))
        return
    view = run_view(followed, run, shown_stage(followed.history, run, address))
    html = partial(_html, address, sweep=followed.history.sweep, run=view)
    yield html("run")
    if curves := followed.curves(run):
        main = followed.history.main_metrics(followed.history.configs[run.key].task)
        metric = next(
            name for name in (address.get("metric"), *main, *curves) if name and name in curves
        )
        yield html("controls", metrics=list(curves), metric=metric)
        name = followed.history.describe_run(run)
        line = plots.Line(f"seed {run.seed}", name, COLORS[0], seeds={run.seed: curves[metric]})
        yield "curves", plots.curves([line], metric)
    yield from map(html, ("output_heading", "output", "files", "details"))
