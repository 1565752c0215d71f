"""Random programs in random projects: nothing is harmed, and just what was read counts."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from gensweep.search import GensweepError
from projects import KINDS, LANGUAGES, keys_for, leave, step, tree, values_of, write_work
from support import ROOT, plan_of, stored_runs

# A run gets a copy of the first four, and links to the next two, which are neighbours.
WRITABLE = ("", "data/", ".hidden/", "../beside/", "../crowded/", "../.dotted/")
WORDS = [first + second for first in "abcd" for second in "xyz"]  # digits would make siblings
WRITES = ("append", "replace", "rename", "delete", "truncate", "chmod")


@dataclass
class Script:
    """Random lines, with what they depend on by the rules."""

    lines: list = field(default_factory=list)
    read: set = field(default_factory=set)
    measured: set = field(default_factory=set)
    missed: set = field(default_factory=set)
    listed: set = field(default_factory=set)


def random_script(rng, writable, fixed, folders, own_folder, languages):
    script, written = Script(), set()
    origins = {name: name for name in (*writable, *fixed)}  # whose content each name has now
    looks = ["measure", "look", "list"] if len(languages) > 1 else ["list"]  # Python's has no event
    for _ in range(14):
        kind = rng.choice([*WRITES, *looks, "read", "read", "map", "create"])
        language, name = rng.choice(languages), rng.choice(sorted(origins))
        other = rng.choice([n for n in writable if n != name])
        origin = origins[name]
        if kind == "create":
            name = f"{own_folder}/{len(script.lines)}"
            script.lines += [step("replace", language, name), step("read", language, name)]
            continue
        if kind == "list":
            name = rng.choice(folders)
            script.listed.add(name)
        elif kind == "look":
            name = rng.choice([*WRITABLE, f"{own_folder.parent}/"]) + "optional"
            script.missed.add(name)
        elif kind == "measure":
            if origin != name or name in written:
                continue
            script.measured.add(name)
        elif kind in ("read", "map"):
            if origin in written:  # that would be resuming from the user's file
                continue
            script.read.add(origin)
        else:
            touched = {name, other, origin} if kind == "rename" else {name, origin}
            if name in fixed or touched & (script.read | script.measured) - {None}:
                continue
            if kind == "rename":
                written.add(other)
                origins[other] = origins.pop(name)
            elif kind == "delete":
                del origins[name]
            else:
                written.add(name)
                origins[name] = None if kind == "replace" else origin
        script.lines.append(step(kind, language, name, other))
    return script


def results_by_hand(top, count):
    saved, results = shutil.copytree(top, top.with_name("saved")), []
    project = Path.cwd()
    for k in range(count):
        printed = subprocess.check_output([sys.executable, "-B", "train.py", str(k)], cwd=project)
        results.append(json.loads(printed)["v"])
        shutil.rmtree(top)
        shutil.copytree(saved, top)
    os.chdir(project)
    return results


def check_random_project(seed, kind, top, languages, **more):
    rng, far = random.Random(seed), top / "far"
    leave({top / "a/b/c/project/README": ""})
    os.chdir(top / "a/b/c/project")
    words = rng.sample(WORDS, len(WORDS))
    writable = [rng.choice(WRITABLE) + word for word in words[:8]]
    fixed = [f"{far}/{words[8]}", f"{far}/deep/{words[9]}", f"common/{words[10]}"]
    folders = ["listed", "../listed", f"{far}/listed", "common/listed"]
    leave({name: f"the content of {name}" for name in (*writable, *fixed)})
    leave({f"{folder}/first": "" for folder in (*folders, *WRITABLE[1:])})
    leave({f"../crowded/{number}": "" for number in range(210)})
    scripts = []
    for k in range(3):
        (top / "out" / WORDS[k]).mkdir(parents=True)
        own = top / "out" / WORDS[k]
        scripts.append(random_script(rng, writable, fixed, folders, own, languages))
    write_work(*(script.lines for script in scripts))
    by_hand, keys = results_by_hand(top, 3), {"shared": ["common"], **more}

    before = tree(top / "a") | tree(far)
    assert values_of(kind, 3, **keys) == by_hand
    assert tree(top / "a") | tree(far) == before

    def stale():
        (task,) = plan_of(**keys_for(kind, 3, **keys)).tasks.values()
        return [bool(task.changed_reads(run.reads)) for run in stored_runs()]

    def check_edit(name, text, expected):
        original = Path(name).read_text() if Path(name).exists() else None
        Path(name).write_text(text)
        for script, is_stale in zip(scripts, stale(), strict=True):
            assert is_stale == expected(script), "\n".join([f"{name} is {text}", *script.lines])
        if original is None:
            Path(name).unlink()
        else:
            Path(name).write_text(original)

    for name in (*writable, *fixed):
        check_edit(name, Path(name).read_text().upper(), lambda s, n=name: n in s.read)
        check_edit(name, "shorter", lambda s, n=name: n in s.read | s.measured)
    for name in {name for script in scripts for name in script.missed}:
        check_edit(name, "", lambda s, n=name: n in s.missed)
    for folder in folders:
        check_edit(f"{folder}/second", "", lambda s, n=folder: n in s.listed)
    check_edit("work.py", Path("work.py").read_text() + "X = 1\n", lambda s: True)
    # By now every file has been written again as it was, which is harmless too.
    leave({"work.py": Path("work.py").read_text() + "# a comment\n", "plot.py": "", far / "x": ""})
    assert stale() == [False] * 3


SEEDS = [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 10))]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_traced_programs_in_any_language(seed, kind, tmp_path):
    check_random_project(f"{seed} {kind}", kind, tmp_path / "top", LANGUAGES)
    assert {run.environment["observer"] for run in stored_runs()} == {"tracer"}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", SEEDS[1:6])
def test_python_with_the_weaker_observer(seed, kind, tmp_path):
    check_random_project(f"{seed} {kind}", kind, tmp_path / "top", ["python"], observe="python")
    assert {(r.environment["observer"], r.lendable) for r in stored_runs()} == {("python", False)}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("language", [*LANGUAGES, "python, untraced"])
def test_no_write_reaches_a_users_file_outside_the_copy(kind, language, tmp_path):
    leave({"a/b/project/mine": "mine", "far/yours": "yours"})
    os.chdir("a/b/project")
    rng = random.Random(f"{kind} {language}")
    language, _, is_untraced = language.partition(", ")
    targets = (Path("mine").resolve(), tmp_path / "far/yours")
    for number, write in enumerate(rng.sample(WRITES, 3)):
        target = targets[number % 2]
        write_work([step(write, language, target, tmp_path / "far/moved")])
        before = tree(tmp_path)
        with pytest.raises(GensweepError, match=f"tried to change {target}.*unharmed.*shared: "):
            values_of(kind, name=write, observe="python" if is_untraced else "tracer")
        assert tree(tmp_path) == before


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="the tests above already ran without root")
def test_all_this_holds_for_a_user_who_is_not_root():
    """That user may still read any file, since Python may be installed under /root."""
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, 65534, 65534)
        user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        user += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
        variables = {name: v for name, v in os.environ.items() if not name.startswith("PYTEST")}
        variables |= {"HOME": home, "USER": "nobody", "LOGNAME": "nobody"}
        done = subprocess.run(
            [*user, *tests, f"--basetemp={home}/tests"],
            cwd=ROOT,
            env=variables,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
