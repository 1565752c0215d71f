import inspect
import shutil
from pathlib import Path

import pytest

from gensweep.search import InputError, Int, Sweep
from gensweep.search.questions.registry import SweepFile
from gensweep.search.tracking.location import own_uri
from support import mlflow_runs


@pytest.mark.slow
@pytest.mark.mlflow
def test_the_python_api_searches_and_confirms(empty_mlflow_database):
    def train(params, seed):
        return {"loss": abs(params["x"] - 2) + (seed > 100), "test/loss": 2.0 + seed % 2}

    sweep = Sweep(
        name="s", task=train, space={"x": Int(0, 4)}, configs=20, objective={"loss": "min"}
    )
    Path("a store?").mkdir()
    shutil.copy(empty_mlflow_database, "a store?")
    result = sweep.run(store="a store?", inline=True)
    assert (sorted(result.configs["x"]), result.best["x"]) == ([0, 1, 2, 3, 4], 2)

    table = sweep.confirm(seeds=4, store="a store?", inline=True).set_index("metric")
    assert table.loc["loss", ["search", "mean"]].tolist() == [0, 1]
    # Four values 2, 3, 2, 3: standard error 0.2887, and t(3) = 3.182.
    assert table.loc["test/loss", ["low", "high"]].tolist() == pytest.approx(
        [1.581, 3.419], abs=1e-3
    )
    assert sweep.run(store="a store?").best == result.best
    assert len(mlflow_runs(uri=own_uri(Path("a store?").resolve()))) == 5


def test_every_key_is_a_documented_argument_and_a_misspelt_one_is_named():
    arguments = inspect.signature(Sweep).parameters.keys() - {"further"}
    assert arguments == SweepFile.model_fields.keys()
    assert all(f"{name}: " in Sweep.__doc__ for name in arguments)
    with pytest.raises(InputError, match="Did you mean 'seeds'"):
        Sweep(name="s", task="seq2seq", seed=3)
