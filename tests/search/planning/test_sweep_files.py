from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gensweep.search import Choice, Float, InputError, Int, Sweep
from gensweep.search.definition.ranges import to_range
from gensweep.search.definition.space import Space, contains
from gensweep.search.planning.files.sweep_files import bundled_sweeps, load_plan
from support import plan_of, toy

CLEAN = """name: colours-and-bursts
task: multimodal
fixed: {steps: 3000}
space:
  colors: [8, 27]
  burst_probability: {min: 0, max: 1}
  jitter: {min: 0, max: 0.5, step: 0.05}
  hidden_size: {values: [32, 64]}
  lr: {min: 1e-4, max: 1e-2, log: true}
objective: {ood/accuracy: max}
constraints: ["id/color_accuracy >= 0.7"]
sampler: tpe
configs: 30
seeds: 3
"""


def plan(text, *settings, **how):
    Path("s.yaml").write_text(text, **how)
    return load_plan("s.yaml", settings)


def test_yaml_a_python_file_and_the_api_are_one_spec():
    Path("s.py").write_text("""
import optuna
from ray import tune
from gensweep.search import Float, Sweep
Sweep(name="colours-and-bursts", task="multimodal", fixed={"steps": 3000}, configs=30,
      seeds=[0, 1, 2], constraints=["id/color_accuracy ≥ 0.7"],
      space={"colors": (8, 27), "burst_probability": Float(0, 1),
             "jitter": tune.quniform(0, 0.5, 0.05), "hidden_size": tune.choice([32, 64]),
             "lr": optuna.distributions.FloatDistribution(1e-4, 1e-2, log=True)}).run()
""")
    written = plan(CLEAN).for_the_store()
    assert load_plan("s.py").for_the_store() == written
    assert written.tasks["multimodal"].space["lr"]["min"] == 0.0001
    assert not Path("gensweep-store").exists()


def test_tune_integers_leave_out_their_upper_bound():
    from ray import tune

    assert to_range(tune.randint(1, 5), None) == Int(1, 4)
    assert to_range(tune.qrandint(0, 10, 5), None) == Int(0, 10, step=5)
    assert to_range(tune.lograndint(1, 9), None) == Int(1, 8, log=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(encoding):
    untidy = "\n" + CLEAN.replace("\n", " \t\n\n").replace("  colors", "\xa0\xa0colors")
    assert (
        plan(untidy, encoding=encoding, newline="\r\n").for_the_store()
        == plan(CLEAN).for_the_store()
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("colors:", "colours:", "space.colours: .* Did you mean 'colors'"),
        ("[8, 27]", "[4, 27]", "space.colors: 4 is refused.* 8"),
        ("[8, 27]", "[]", "space.colors: the list of values is empty"),
        ("[8, 27]", "{min: 8.5, max: 20}", "space.colors: min is 8.5"),
        ("max: 1}", "max: 2}", "space.burst_probability: 2 is refused"),
        ("min: 0, max: 1}", "min: 1, max: 0}", "min 1 is above max 0"),
        ("min: 1e-4", "min: 0", "space.lr: min is 0"),
        ("log: true", "logg: true", "Did you mean 'log'"),
        ("[32, 64]", "[33, 65]", "hidden_size: .* no multiple of heads"),
        ("steps: 3000", "steps: true", "fixed.steps: True is refused"),
        ("steps: 3000", "colors: 8", "also under `fixed`"),
        ("seeds: 3", "seed: 3", "Did you mean 'seeds'"),
        ("seeds: 3", "seeds: 0", "seeds: 0 is refused"),
        ("seeds: 3", "seeds: 1000000000000", "from 1 to 1000"),
        ("seeds: 3", "seeds: [1, 1]", "each seed once"),
        ("seeds: 3", "seeds: 3\nseeds: 4", "line 15: seeds is given twice"),
        ("seeds: 3", "resources: {gpu: 1.5}", "resources.gpu: 1.5 is refused"),
        ("seeds: 3", "preset: huge", "Choose from: tiny, small, quick, converged"),
        ("ood/accuracy", "ood/acuracy", "Did you mean 'ood/accuracy'"),
        ("ood/accuracy", "test/accuracy", "test/accuracy: a test metric cannot"),
        ("id/color", "test/color", "a test metric cannot"),
        (">= 0.7", "= 0.7", "in the form"),
        ("configs: 30", "", "needs `configs` or a `budget`"),
        ("sampler: tpe", "sampler: grid", "space.burst_probability: a grid cannot list"),
        ("colours-and-bursts", "../up", "name: '../up' is refused"),
        ("  colors", "\tcolors", "line 5.*Use spaces"),
        (
            CLEAN,
            "task: multimodal\nspace: {steps: {min: 1, max: 9999999}}",
            "more than 100,000 cells",
        ),
        (
            CLEAN,
            "task: seq2seq\nfixed: {train_file: gone.txt}",
            "train_file: .*gone.txt does not exist",
        ),
        (CLEAN, "task: seq2seq\nspace: {train_size: [100, 200]}", "no effect with split=modifiers"),
        (CLEAN, "", "holds no sweep"),
    ],
)
def test_bad_input_names_the_field_and_the_fix(old, new, message):
    with pytest.raises(InputError, match=message):
        plan(CLEAN.replace(old, new))


def test_the_api_checks_at_once():
    with pytest.raises(InputError, match=r"space\.primitives: 0 is refused"):
        Sweep(name="s", task="seq2seq", space={"primitives": [0]})


def test_set():
    changed = plan(CLEAN, "fixed.colors=64", "space.steps=[1, 2]", "space.lr.max=1e-3", "seeds=[7]")
    task = changed.tasks["multimodal"]
    assert (task.fixed, changed.spec.seeds) == ({"colors": 64}, [7])
    assert task.ranges()["lr"] == Float(1e-4, 1e-3, log=True)
    both = load_plan(
        "quickstart", ["preset=tiny", "fixed.steps=5", "tasks.seq2seq.space.primitives=[4]"]
    )
    assert [(cell.params["steps"], cell.params["hidden_size"]) for cell in both.design.cells] == [
        (5, 16)
    ] * 3
    with pytest.raises(InputError, match=r"fixed\.steps=VALUE"):
        plan(CLEAN, "steps=1")


@pytest.mark.parametrize("preset", ["tiny", "small", "paper"])
@pytest.mark.parametrize("name", bundled_sweeps())
def test_bundled_sweeps_load_in_every_preset(name, preset):
    loaded = load_plan(name, [f"preset={preset}"])
    assert len(loaded.design.cells) > 1 or loaded.spec.configs or loaded.design.groups
    assert bool(loaded.design.skipped) == (name == "nmi")


def test_conditions_and_moot_parameters_give_one_cell():
    space = {"kind": ["a", "b"], "depth": Int(1, 3, when={"kind": "b"})}
    cells = [cell.params for cell in plan_of(task=toy("bowl"), space=space).design.cells]
    assert cells == [{"kind": "a"}, *({"kind": "b", "depth": depth} for depth in (1, 2, 3))]
    space = {"architecture": ["lstm_attention", "transformer"], "teacher_forcing": [0, 1]}
    assert [
        c.params.get("teacher_forcing") for c in plan_of(task="seq2seq", space=space).design.cells
    ] == [0, 1, None]


@given(st.integers(-20, 20), st.integers(0, 12), st.sampled_from([0.05, 0.1, 0.25, 3]))
def test_a_stepped_range_lists_clean_values_and_draws_among_them(start, count, step):
    allowed = Float(round(start * step, 2), round((start + count) * step, 2), step=step)
    space = Space({"x": allowed, "y": Choice([[1], None])})
    values = [point.params["x"] for point in space.grid()][::2]
    assert values == [round((start + place) * step, 2) for place in range(count + 1)]
    assert all(contains(allowed, value) for value in values)
    assert space.draw(np.random.default_rng(count)).params["x"] in values
