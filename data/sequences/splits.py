"""The splits of Kagitha 2020 and of official SCAN, for any number of primitives."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from gensweep.data.seeding import stream
from gensweep.data.sequences.dataset import SequenceData
from gensweep.data.sequences.grammar import CONJUNCTIONS, TURN, Example, Words, example, phrases

Split = Literal[
    "modifiers", "multipliers", "simple", "length", "add_jump", "add_turn_left", "around_right"
]
PHRASE_SPLITS = ("modifiers", "multipliers")

_SCAN_VERBS = ("walk", "look", "run")  # with `jump`, which `primitives` never counts
_NOVEL = 4  # primitives held out for `ood`, and as many for `test`
_LONGEST_TRAINED = 22  # actions, in the `length` split
_BARE_SHARE = 0.1  # of the training lines are the held-out phrase alone, in the `add_` splits
_TRAIN_SHARE = 0.8  # in the `simple` split
DEFAULT_TRAIN_SIZE = 20_000
_SAMPLED_OOD = 4000


def generate(
    split: Split, primitives: int | None, train_size: int | None, seed: int
) -> SequenceData:
    """With neither `primitives` nor `train_size`, the last five splits are official SCAN."""
    count = primitives or len(_SCAN_VERBS)
    if split in PHRASE_SPLITS:
        return _phrase_split(count, repeats=split == "multipliers")
    verbs = (*_SCAN_VERBS, *(f"walk_{k}" for k in range(len(_SCAN_VERBS), count)))[:count]
    ood_size = None
    if count > len(_SCAN_VERBS):
        train_size, ood_size = train_size or DEFAULT_TRAIN_SIZE, _SAMPLED_OOD
    train, ood = _scan_split(split, verbs, train_size, ood_size, stream(seed, "commands"))
    if split == "add_jump":
        return SequenceData({"train": train, "ood": ood}, verbs, ("jump",))
    return SequenceData({"train": train, "ood": ood}, (*verbs, "jump"))


def _phrase_split(count: int, repeats: bool) -> SequenceData:
    familiar = tuple(f"walk_{k}" for k in range(count))
    novel = tuple(f"jump_{k}" for k in range(2 * _NOVEL))
    commands = {
        "train": [*phrases(familiar, repeats), *((verb,) for verb in novel)],
        "ood": [phrase for phrase in phrases(novel[:_NOVEL], repeats) if len(phrase) > 1],
        "test": [phrase for phrase in phrases(novel[_NOVEL:], repeats) if len(phrase) > 1],
    }
    splits = {name: [example(command) for command in lines] for name, lines in commands.items()}
    return SequenceData(splits, familiar, novel[:_NOVEL])


def _scan_split(
    split: Split,
    verbs: Sequence[str],
    train_size: int | None,
    ood_size: int | None,
    rng: np.random.Generator,
) -> tuple[list[Example], list[Example]]:
    every = phrases([*verbs, "jump", TURN])
    if split == "simple":
        both = None if train_size is None else round(train_size / _TRAIN_SHARE) + 1
        lines = _commands(every, [], both, rng)
        lines = [lines[index] for index in rng.permutation(len(lines))]
        if train_size is not None:  # a sample may show a primitive nowhere else
            lines.sort(key=lambda line: len(line.command) > 1)
        cut = min(round(_TRAIN_SHARE * len(lines)), train_size or len(lines))
        return lines[:cut], lines[cut:][:ood_size]
    if split == "length":
        return (
            _commands(every, [], train_size, rng, lambda x: len(x.actions) <= _LONGEST_TRAINED),
            _commands(every, [], ood_size, rng, lambda x: len(x.actions) > _LONGEST_TRAINED),
        )
    if split == "around_right":
        held = [phrase for phrase in every if phrase[1:3] == ("around", "right")]
        plain = _without(every, held)
        held = [phrase for phrase in held if phrase[0] != TURN]
        return _commands(plain, [], train_size, rng), _commands(held, plain, ood_size, rng)
    bare = ("jump",) if split == "add_jump" else (TURN, "left")
    held = [phrase for phrase in every if phrase[: len(bare)] == bare]
    plain = _without(every, held)
    others = None if train_size is None else round((1 - _BARE_SHARE) * train_size)
    train = _commands(plain, [], others, rng)
    train += [example(bare)] * round(len(train) * _BARE_SHARE / (1 - _BARE_SHARE))
    return train, _commands(held, plain, ood_size, rng, lambda x: x.command != bare)


def _without(every: list[Words], held: list[Words]) -> list[Words]:
    dropped = set(held)
    return [phrase for phrase in every if phrase not in dropped]


def _commands(
    needed: list[Words],
    others: list[Words],
    limit: int | None,
    rng: np.random.Generator,
    keep: Callable[[Example], bool] = lambda _: True,
) -> list[Example]:
    """All commands with a phrase from `needed` and at most one from `others`, or a sample.

    Commands are numbered, so a sample never lists the pairs. It opens with the bare primitives, so
    that each is taught, and is uniform after that.
    """
    every = needed + others
    leading, trailing = len(needed) * len(every), len(others) * len(needed)
    total = len(needed) + len(CONJUNCTIONS) * (leading + trailing)

    def command(number: int) -> Words:
        if number < len(needed):
            return needed[number]
        pair, conjunction = divmod(number - len(needed), len(CONJUNCTIONS))
        if pair < leading:
            first, second = needed[pair // len(every)], every[pair % len(every)]
        else:
            first, second = others[(pair - leading) // len(needed)], needed[pair % len(needed)]
        return (*first, CONJUNCTIONS[conjunction], *second)

    numbers = list(range(total)) if limit is None else _sample(needed, total, limit, rng)
    lines: list[Example] = []
    for number in numbers:
        if len(lines) == limit:
            break
        if keep(line := example(command(number))):
            lines.append(line)
    return lines


def _sample(needed: list[Words], total: int, limit: int, rng: np.random.Generator) -> list[int]:
    bare = [number for number, phrase in enumerate(needed) if len(phrase) == 1]
    # The strictest filter, long commands, keeps about a fifth.
    drawn = rng.choice(total, min(total, 10 * limit + 1000), replace=False)
    return list(dict.fromkeys(bare + drawn.tolist()))
