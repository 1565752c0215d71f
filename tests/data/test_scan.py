import hashlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gensweep.data.sequences.files import write_pairs
from gensweep.data.sequences.grammar import interpret
from gensweep.data.sequences.splits import generate

SCAN_SPLITS = ["simple", "length", "add_jump", "add_turn_left", "around_right"]


def fingerprint(lines):
    """As `LC_ALL=C sort -u FILE | sha256sum` gives it."""
    write_pairs(Path("lines.txt"), lines)
    distinct = sorted(set(Path("lines.txt").read_bytes().splitlines(keepends=True)))
    return hashlib.sha256(b"".join(distinct)).hexdigest()[:16]


@pytest.mark.parametrize(
    ("command", "actions"),
    [
        ("walk_7 opposite left", "TURN_LEFT TURN_LEFT WALK_7"),
        ("turn around right", "TURN_RIGHT " * 4),
        ("look left twice after run thrice", "RUN RUN RUN TURN_LEFT LOOK TURN_LEFT LOOK"),
        ("jump_0 left right", "TURN_RIGHT TURN_LEFT JUMP_0"),
    ],
)
def test_meanings(command, actions):
    assert interpret(tuple(command.split())) == tuple(f"I_{word}" for word in actions.split())


@pytest.mark.parametrize(
    "command", ["turn", "left", "walk around", "walk and", "walk run", "turn twice"]
)
def test_nonsense_has_no_meaning(command):
    with pytest.raises(ValueError, match=r"phrase|direction"):
        interpret(tuple(command.split()))


@pytest.mark.parametrize(
    ("split", "sizes", "hashes"),
    [
        ("add_jump", (14_670, 7706), ("ae3363dd3a3805b9", "522454c6280eab95")),
        ("length", (16_990, 3920), ("7ffb97f45029871c", "3297fd0b676c391f")),
        ("add_turn_left", (21_890, 1208), None),
        ("around_right", (15_225, 4476), None),
        ("simple", (16_728, 4182), None),
    ],
)
def test_official_splits(split, sizes, hashes):
    train, ood = generate(split, None, None, 0).splits.values()
    assert (len(train), len(ood)) == sizes
    if hashes:
        assert (fingerprint(train), fingerprint(ood)) == hashes
    if split == "around_right":
        assert not any("turn around right" in " ".join(line.command) for line in train + ood)
    else:
        assert fingerprint(train + ood) == "6be4b39bc8bf3a20"  # all 20,910 commands
    if split == "add_turn_left":
        assert len(set(train)) == 19_702


def test_the_modifiers_split():
    splits = generate("modifiers", 300, None, 0).splits
    assert [len(lines) for lines in splits.values()] == [7 * 300 + 8, 24, 24]
    assert fingerprint(splits["ood"]) == "199dfbaf32e3a040"
    assert not set(splits["ood"]) & set(splits["test"])
    assert [len(lines) for lines in generate("multipliers", 3, None, 0).splits.values()] == [
        71,
        80,
        80,
    ]


@settings(max_examples=12)
@given(st.sampled_from(SCAN_SPLITS), st.integers(1, 400), st.integers(0, 9))
def test_sampled_splits_leak_nothing_and_teach_every_word(split, primitives, seed):
    data = generate(split, primitives, 1000, seed)
    counts = data.count_properties()
    assert counts["held_out_in_train"] == counts["unseen_words"] == 0
    assert counts["ood_size"] > 0
    assert counts["train_size"] == 1000


def test_a_space_of_billions_is_sampled():
    train = generate("add_jump", 3000, 8000, 0).splits["train"]
    assert len(train) == 8000
    assert [line.command for line in train if "jump" in line.command] == [("jump",)] * 800


def test_the_audit_sees_a_leak():
    data = generate("modifiers", 3, None, 0)
    data.splits["train"] += data.splits["ood"][:2]
    assert data.count_properties()["held_out_in_train"] == 2
