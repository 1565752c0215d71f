import pytest

from gensweep.data.files import digest
from support import plan_of


@pytest.mark.parametrize(
    ("task", "preset", "key", "values"),
    [
        ("multimodal", "small", "6b256ed76ebc19b973ad", "77fb5da15df4132fc173"),
        ("multimodal", "crowded", "93aa4eb0bb820c72d196", "520a0c7dc5e625175f99"),
        ("multimodal", "paper", "29e96b10df400d48f639", "3a1dbfcd4e5213c2333e"),
        ("seq2seq", "small", "098795fc7b3dc511b285", "d9da8175c29b87f11fc9"),
        ("seq2seq", "paper", "00bedbad648b9157ebf7", "cdafb01f776422357e04"),
    ],
)
def test_a_preset_keeps_the_key_that_stored_runs_have(task, preset, key, values):
    """With other values, sweeps that were stored with a preset could no longer be extended.

    A new parameter goes in `added_parameters`. Never change a default: add a preset.
    """
    untinted = {"ground_tint": 0} if (task, preset) == ("multimodal", "paper") else {}
    plan = plan_of(task=task, preset=preset, fixed=untinted)
    (config,), added = plan.design.cells, plan.tasks[task].config_class.added_parameters
    released = {name: value for name, value in config.params.items() if name not in added}
    assert (config.key, digest(released)) == (key, values)
