"""SCAN's grammar and its meaning (Lake and Baroni 2018), for any set of primitives.

    command = phrase | phrase and phrase | phrase after phrase
    phrase  = verb [modifier] [twice | thrice]       (`turn` needs a modifier)

A word that the grammar does not reserve is a primitive; `walk_7` means `I_WALK_7`.
"""

from collections.abc import Iterable
from typing import NamedTuple

Words = tuple[str, ...]

TURN = "turn"
DIRECTIONS = ("left", "right")
MODIFIERS: tuple[Words, ...] = tuple(
    (*manner, direction) for manner in ((), ("opposite",), ("around",)) for direction in DIRECTIONS
)
REPEATS = {"twice": 2, "thrice": 3}
CONJUNCTIONS = ("and", "after")
_RESERVED = {*DIRECTIONS, "opposite", "around", *REPEATS, *CONJUNCTIONS}


class Example(NamedTuple):
    """A command and the actions that it means, as words."""

    command: Words
    actions: Words


def example(command: Words) -> Example:
    return Example(command, interpret(command))


def phrases(verbs: Iterable[str], repeats: bool = True) -> list[Words]:
    endings: list[Words] = [(), *((word,) for word in REPEATS if repeats)]
    return [
        (verb, *modifier, *ending)
        for verb in verbs
        for modifier in ((), *MODIFIERS)
        for ending in endings
        if modifier or verb != TURN
    ]


def interpret(command: Words) -> Words:
    """The actions that a command means. Directions may stack: `jump left right` is a compound."""
    for conjunction in CONJUNCTIONS:
        if conjunction in command:
            split = command.index(conjunction)
            first, second = interpret(command[:split]), interpret(command[split + 1 :])
            return first + second if conjunction == "and" else second + first
    if command == (TURN,):
        raise ValueError("`turn` needs a direction")
    return _interpret_phrase(command)


def _interpret_phrase(words: Words) -> Words:
    if len(words) == 1 and words[0] not in _RESERVED:
        return () if words[0] == TURN else (f"I_{words[0].upper()}",)
    if len(words) > 1 and words[-1] in REPEATS:
        return interpret(words[:-1]) * REPEATS[words[-1]]
    if len(words) > 1 and words[-1] in DIRECTIONS:
        turn = (f"I_TURN_{words[-1].upper()}",)
        if words[-2] == "opposite":
            return turn * 2 + _interpret_phrase(words[:-2])
        if words[-2] == "around":
            return (turn + _interpret_phrase(words[:-2])) * 4
        return turn + _interpret_phrase(words[:-1])
    raise ValueError(f"{' '.join(words)!r} is no SCAN phrase")
