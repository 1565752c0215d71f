"""A parameter reaches a script as it was written, or the sweep stops and says what to add."""

import argparse
import json
import random
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from gensweep.data.errors import GensweepError
from gensweep.search import InputError
from gensweep.trainables.entry.command_line import CommandLine
from gensweep.trainables.startup.parsers import _Parsers
from support import STORE, plan_of, run_here, stored_runs

TELLS = """
import json, os
json.dump(got, open(os.environ["GENSWEEP_DIR"] + "/got.json", "w"), default=str)
print(json.dumps({"done": 1}))
"""
HELPERS = """import argparse, json
def truth(text):
    return {"yes": True, "no": False, "1": True, "0": False}[text]
def or_none(text):
    return None if text == "none" else float(text)
p = argparse.ArgumentParser()
"""


def got(text, command="python train.py", **keys):
    Path("train.py").write_text(text + TELLS)
    result, _ = run_here(command=command, **keys)
    assert stored_runs()[0].status == "finished", stored_runs()[0].error
    return json.loads((result.files(1, 0) / "got.json").read_text())


def with_options(*options, parse="got = vars(p.parse_args())"):
    return HELPERS + "".join(f"p.add_argument({option})\n" for option in options) + parse


def random_option(rng, name):
    """Return how to add an option, and a value that the parser must end with."""
    text = rng.choice(["a b", "-x", "é=1", "", "None", "false", "[1]"])
    number = rng.choice([0, 1, -3, 10**9])
    real = rng.choice([0.5, -1e-5, 1e-12, 3.0, -2.5e20])
    truth = rng.random() < 0.5
    words = [rng.choice(["near", "a b", "é"]) for _ in range(rng.randint(1, 3))]
    choices = [
        ({"type": int, "default": 7}, number),
        ({"type": int}, float(number)),
        ({"type": float, "default": 0.1}, real),
        ({"type": float}, None),
        ({"default": "x"}, text),
        ({}, None),
        ({"type": bool, "default": not truth}, truth),
        ({"action": "store_true"}, truth),
        ({"action": "store_false"}, truth),
        ({"action": argparse.BooleanOptionalAction, "default": rng.random() < 0.5}, truth),
        ({"type": lambda word: word.lower() in ("1", "true"), "default": not truth}, truth),
        ({"type": float, "nargs": "+", "default": [1.0]}, [real, 2.0, real][: rng.randint(1, 3)]),
        ({"type": int, "nargs": 2}, [number, -1]),
        ({"nargs": "*", "default": ["x"]}, words[1:]),
        ({"action": "append"}, words),
        ({"action": "count", "default": 0}, rng.randint(0, 3)),
        ({"type": json.loads}, [number, [text]]),
        ({"type": lambda word: [int(part) for part in word.split(",")]}, [number, 4]),
    ]
    settings, value = rng.choice(choices)
    dashes = "--" if "Boolean" in str(settings) else rng.choice(["--", "--", "-"])
    return dashes + rng.choice([name, name.replace("_", "-")]), settings, value


@pytest.mark.parametrize("seed", range(4))
def test_random_parsers_get_exactly_the_values_of_random_sweeps(seed, monkeypatch):
    rng, notes = random.Random(seed), Path("notes")
    for _ in range(250):
        names = rng.sample(["lr", "lr_decay", "weight_decay", "use_bias", "n", "sizes"], 4)
        options = {name: random_option(rng, name) for name in names}
        params = {name: value for name, (_, _, value) in options.items()}
        style = rng.choice(["{*flags}", "{*switches}", "{*args}"])
        line = CommandLine.parse(rng.choice([["data", style], [style, "data"]]), {})
        sent = [[s.name, s.value, s.option, s.words] for s in line.sent(params, 0)]
        notes.write_text("")
        settings = {"parsed": "notes", "salt": "0", "work": str(Path.cwd()), "sent": sent}

        class ArgumentParser(argparse.ArgumentParser):
            pass

        _Parsers(settings).patch_argparse(argparse.Namespace(ArgumentParser=ArgumentParser))
        parser = ArgumentParser()
        parser.add_argument("folder")
        for string, option, _ in options.values():
            parser.add_argument(string, **option)
        monkeypatch.setattr(sys, "argv", ["train.py", *line.fill(params, 0, {"dir": Path("dir")})])
        parse = rng.choice([parser.parse_args, lambda: parser.parse_known_args()[0]])  # noqa: B023
        assert vars(parse()) == {**params, "folder": "data"}, options
        events = [json.loads(text)[:2] for text in notes.read_text().splitlines()]
        assert sorted(events) == [
            *(["arrived", n] for n in sorted(names)),
            ["defaults", ""],
            ["known", ""],
        ]


def test_each_kind_of_option_in_a_real_run():
    options = {
        "'--layers', type=int, nargs='+'": ("layers", [16, 16]),
        "'--clip', type=or_none, default=1.0": ("clip", None),
        "'--init'": ("init", None),
        "'--bias', action=argparse.BooleanOptionalAction, default=True": ("bias", False),
        "'--no-cuda', dest='cuda', action='store_false'": ("cuda", False),
        "'--wide', type=bool, default=True": ("wide", False),
        "'--deep', type=truth, default=True": ("deep", False),
        "'-rate', type=float": ("rate", -1e-5),
        "'--weight_decay', type=float": ("weight-decay", 0.5),
    }
    found = got(with_options(*options), fixed=dict(options.values()))
    assert found == {name.replace("-", "_"): value for name, value in options.values()}
    (run,) = stored_runs()
    assert (run.unseen_parameters, run.defaults["init"]) == ([], None)
    assert run.defaults["clip"] != 1.0  # a converter of its own could make anything of a given 1.0


def test_placeholders_are_spelled_too_and_behind_a_shell():
    text = with_options("'--sizes', type=int, nargs='+'", "'--fast', action='store_true'", "'x'")
    Path("run.sh").write_text('python train.py "$@"')
    fixed = {"sizes": [1, 2], "quick": True, "x": "data"}
    found = got(text, "sh run.sh --sizes {sizes} --fast={quick} {x}", fixed=fixed)
    assert found == {"sizes": [1, 2], "fast": True, "x": "data"}


def test_a_switch_that_only_turns_off_and_a_text_for_false():
    text = with_options("'--no_amp', action='store_true'", "'--ema', default='true'")
    assert got(text, fixed={"amp": False, "ema": False}) == {"no_amp": True, "ema": "false"}


def test_a_first_parser_and_subcommands():
    text = """import argparse
first = argparse.ArgumentParser(add_help=False)
first.add_argument("--config")
known, rest = first.parse_known_args()
p = argparse.ArgumentParser()
p.add_argument("--debug", action="store_true")
p.add_subparsers().add_parser("fit").add_argument("--sizes", type=int, nargs="+")
got = {**vars(known), **vars(p.parse_args(rest))}"""
    fixed = {"config": "c", "debug": True, "sizes": [1, 2]}
    assert got(text, "python train.py fit", fixed=fixed) == fixed


CLICK = """import click
@click.command()
@click.option("--amp/--no-amp", default=True)
@click.option("--layer", type=int, multiple=True)
@click.option("--pair", type=int, nargs=2)
@click.option("--clip", type=float)
@click.option("--batch-size", default=1)
def main(**values):
    return values
got = main(standalone_mode=False)"""
TYPER = """import typer
app = typer.Typer()
@app.command()
def main(
    amp: bool = True, layer: list[int] = [], pair: tuple[int, int] = (0, 0),
    clip: float | None = None, batch_size: int = 1,
):
    return dict(locals())
got = app(standalone_mode=False)"""


@pytest.mark.parametrize("text", [CLICK, TYPER], ids=["click", "typer"])
def test_click_and_typer(text):
    fixed = {"amp": False, "layer": [4, 5], "pair": [1, -2], "clip": None, "batch_size": 1e3}
    assert got(text, fixed=fixed) == fixed
    assert stored_runs()[0].unseen_parameters == []
    with pytest.raises(GensweepError, match=r"--clipp, and refuses it\. Did you mean clip"):
        got(text, fixed={"clipp": 1}, name="other")


KNOWN = "got = vars(p.parse_known_args()[0])"


@pytest.mark.parametrize(
    ("text", "fixed", "message"),
    [
        (with_options("'--lr_decay'"), {"lr": 1}, "short for --lr_decay"),
        (with_options("'--epochs'"), {"epocs": 1}, "refuses it. Did you mean epochs"),
        (with_options("'--epochs'", parse=KNOWN), {"epocs": 1}, "ignores it. Did you mean epochs"),
        (with_options("'data', nargs='?'"), {"data": 1}, "put {data} into the command"),
        (with_options("'--clip', type=float, default=1"), {"clip": None}, "Write 1 instead"),
        (with_options("'--on', action='store_true', default=True"), {"on": False}, "no way"),
        (with_options("'--on'"), {"on": False}, "counts 'False' as true"),
        (with_options("'--sizes', type=list"), {"sizes": [16]}, r"ended with \['\[', '1'"),
        (with_options("'--a', '--b', type=int"), {"a": 1, "b": 2}, "a is 1 .* ended with 2"),
    ],
)
def test_a_value_that_does_not_arrive_stops_the_first_run(text, fixed, message):
    with pytest.raises(GensweepError, match=message):
        got(text, fixed=fixed)
    assert [run.status for run in stored_runs()] == ["killed"]


@pytest.mark.parametrize(
    ("use", "keys"), [("got = list(rest)", {}), ("got = ['--x=1']", {"unchecked": ["x"]})]
)
def test_leftovers_that_the_script_reads_itself(use, keys):
    text = with_options(parse=f"rest = p.parse_known_args()[1]\n{use}")
    assert got(text, fixed={"x": 1}, **keys) == ["--x=1"]
    assert stored_runs()[0].unseen_parameters == ["x"]


def test_a_shell_that_keeps_the_parameters_to_itself():
    text, keys = with_options("'--rate', type=float, default=0.9"), {"fixed": {"rate": 0.25}}
    Path("run.sh").write_text("python train.py")
    with pytest.raises(
        GensweepError, match=r"never reached the script, whose --rate ended as 0\.9"
    ):
        got(text, "sh run.sh", **keys)
    with pytest.raises(InputError, match="would keep rate to itself"):
        got(text, ["sh", "-c", "true && python train.py"], **keys)
    assert (
        got(text, ["sh", "-c", 'true && python train.py "$@"'], restart=True, **keys)["rate"]
        == 0.25
    )


def test_a_default_that_is_text_stays_out_of_the_store(monkeypatch):
    monkeypatch.setenv("KEY", "made-up-secret")
    text = with_options("'--key', default=__import__('os').environ['KEY']", parse="p.parse_args()")
    got(text + "\ngot = 1")
    assert [*stored_runs()[0].defaults["key"]] == ["digest"]
    files = [path for path in STORE.rglob("*") if path.is_file()]
    assert not [path for path in files if b"made-up-secret" in path.read_bytes()]


READS_A_FILE = "import sys; got = open(sys.argv[1]).read()"


def test_the_seed_goes_under_any_key_and_a_dotted_name_into_a_mapping():
    keys = {"command": "python train.py {*yaml_file+seed}", "seeds": [0, 5]}
    with pytest.raises(InputError, match=r'write `rng_seed: "{seed}"`'):
        got(READS_A_FILE, fixed={"rng_seed": 11}, **keys)
    fixed = {"rng_seed": "{seed}", "net": {"seed": {"seed": None}, "opt": {"rate": 1, "decay": 2}}}
    keys["command"] = "python train.py {*json_file}"
    got(READS_A_FILE, fixed=fixed, space={"net.opt.rate": [0.5]}, **keys)
    text = json.loads(next(STORE.glob(f"runs/{stored_runs()[1].uid}/files/got.json")).read_text())
    assert json.loads(text) == {"rng_seed": 5, "net": {"seed": 5, "opt": {"rate": 0.5, "decay": 2}}}


BASE = """size: &size 8
net: {width: *size, eps: 1e-8, norm: no, opt: {rate: 0.1}}
tagged: !custom 3
"""


def test_parameters_replace_the_keys_of_a_base_file():
    Path("base.yaml").write_text(BASE)
    keys = {"command": "python train.py {*yaml_file:base.yaml}"}
    fixed = {"size": 16, "net.opt.rate": 1e-5}
    text = got(READS_A_FILE, fixed=fixed, **keys)
    assert all(kept in text for kept in ("eps: 1e-8", "norm: no", "!custom", "rate: 1.0e-05"))
    assert YAML().load(text)["net"]["width"] == 16
    with pytest.raises(InputError, match=r"no key net\.opt\.rat\. Did you mean 'rate'"):
        plan_of(fixed={"net.opt.rat": 1}, **keys)
    Path("base.yaml").write_text(BASE.replace("1e-8", "1e-6"))
    with pytest.raises(InputError, match=r"base\.yaml was edited"):
        run_here(fixed=fixed, **keys)


def test_a_base_file_of_json():
    Path("base.json").write_text('\ufeff{"net": {"width": 1, "depth": 2}, "seed": 9}')
    text = got(READS_A_FILE, "python train.py {*json_file+seed:base.json}", fixed={"net.width": 3})
    assert json.loads(text) == {"net": {"width": 3, "depth": 2}, "seed": 0}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"space": {"seed": [1, 2]}}, "space.seed: it would be a parameter"),
        ({"fixed": {"seed": 1}}, "fixed.seed: it would be a parameter"),
        ({"space": {"p": {"min": 0, "max": 1}}}, "only the values 0 and 1"),
        ({"space": {"p": "interval(0, 1)"}}, "the one text"),
        ({"fixed": {"width": 1}, "unchecked": ["widht"]}, "Did you mean 'width'"),
    ],
)
def test_likely_mistakes_are_refused(keys, message):
    Path("train.py").touch()
    with pytest.raises(InputError, match=message):
        plan_of(command="python train.py", **keys)
