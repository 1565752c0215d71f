"""What users' programs rely on may grow, and never shrink.

`python tests/test_public_names.py` adds new names to the list. None is ever taken off it.
"""

import inspect
from importlib import import_module
from pathlib import Path

import typer

from gensweep.analysis.claims import Claim, Published
from gensweep.search.cli.app import app
from gensweep.search.definition import settings
from gensweep.search.questions.registry import SweepFile
from gensweep.search.questions.threshold.settings import ThresholdSettings
from gensweep.search.questions.tune.settings import TuneSettings
from gensweep.trainables.loading.kinds import BUILT_IN, find_task
from gensweep.trainables.testing import check_task

RELEASED = Path(__file__).with_name("public_names.txt")
PACKAGES = (
    "search",
    "trainables",
    "trainables.seq2seq",
    "trainables.multimodal",
    "analysis",
    "analysis.report",
)
SECTIONS = {
    "SweepSpec": SweepFile,
    "Resources": settings.Resources,
    "Budget": settings.Budget,
    "EarlyStopping": settings.EarlyStopping,
    "Threshold": ThresholdSettings,
    "Tune": TuneSettings,
    "Claim": Claim,
    "Published": Published,
}


def arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.name not in ("self", "cls") and p.kind != p.VAR_KEYWORD]


def public_names():
    """For each thing, the names in it."""
    names = {"check_task()": arguments(check_task)}
    for package in PACKAGES:
        module = import_module(f"gensweep.{package}")
        names[module.__name__] = module.__all__
        for name in module.__all__:
            thing = getattr(module, name)
            members = {name: thing}
            if inspect.isclass(thing):
                own = [n for n in vars(thing) if not n.startswith(("_", "model_"))]
                names[name] = own
                members = {f"{name}.{n}": getattr(thing, n) for n in (*own, "__init__")}
            for label, member in members.items():
                is_ours = getattr(member, "__module__", "").startswith("gensweep")
                if is_ours and (inspect.isfunction(member) or inspect.ismethod(member)):
                    names[f"{label}()"] = arguments(member)
    for name, command in typer.main.get_command(app).commands.items():
        names[f"gensweep {name}"] = [flag for option in command.params for flag in option.opts]
    names |= {f"{name} keys": section.model_fields for name, section in SECTIONS.items()}
    for name in BUILT_IN:
        task = find_task(name, Path()).outline()
        names[f"{name} parameters"] = task.config_class.model_fields
        names[f"{name} presets"] = task.config_class.presets
        names[f"{name} metrics"] = task.metrics
    return {thing: set(inside) for thing, inside in names.items() if inside}


def released_names():
    lines = (line.partition(": ") for line in RELEASED.read_text().splitlines())
    return {thing: set(inside.split()) for thing, _, inside in lines}


def lacking(wanted, found):
    gaps = {thing: inside - found.get(thing, set()) for thing, inside in wanted.items()}
    return {thing: gap for thing, gap in gaps.items() if gap}


def test_no_released_name_is_gone():
    assert not lacking(released_names(), public_names())


def test_every_public_name_is_listed():
    assert not lacking(public_names(), released_names()), "run python tests/test_public_names.py"


if __name__ == "__main__":
    both = released_names()
    for thing, inside in public_names().items():
        both[thing] = both.get(thing, set()) | inside
    RELEASED.write_text("".join(f"{k}: {' '.join(sorted(v))}\n" for k, v in sorted(both.items())))
