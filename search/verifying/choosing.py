"""Which configs to replay, and which condition explains those that differ."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from gensweep.analysis.selection import Clause, Selection
from gensweep.search.definition.space import are_numbers, label

Values = Mapping[str, Any]

_MOST_LEVELS = 8  # of a number with more, only the least, the middle and the greatest are covered


def covering(configs: Mapping[str, Values]) -> list[str]:
    """Return the keys of few configs that between them have every value of every parameter.

    Where several would do as well, the earlier one is taken.
    """
    levels = {key: {(n, label(v)) for n, v in values.items()} for key, values in configs.items()}
    wanted, chosen = _levels_to_cover(list(configs.values())), list[str]()
    while wanted or not chosen:
        chosen.append(max(levels, key=lambda key: len(levels[key] & wanted)))
        wanted -= levels[chosen[-1]]
    return chosen


def _levels_to_cover(configs: Sequence[Values]) -> set[tuple[str, str]]:
    seen = defaultdict[str, dict[str, Any]](dict)
    for values in configs:
        for name, value in values.items():
            seen[name][label(value)] = value
    wanted = set()
    for name, by_label in seen.items():
        levels = list(by_label.values())
        if len(levels) > _MOST_LEVELS and are_numbers(levels):
            levels.sort()
            levels = [levels[0], levels[len(levels) // 2], levels[-1]]
        wanted |= {(name, label(level)) for level in levels}
    return wanted


def explanations(
    same: Sequence[Values], differing: Sequence[Values], everyone: Sequence[Values]
) -> list[Selection]:
    """Return each condition on one parameter that the differing configs meet, and no other does.

    A value that no replay has shown to be harmless counts as harmed, unless an order says more.
    """
    found = []
    for name in differing[0] if same else ():
        if all(name in values for values in differing):
            condition = _condition_on(name, same, differing, everyone)
            if condition and all(map(condition.holds, differing)):
                found.append(condition)
    return [condition for condition in found if not any(map(condition.holds, same))]


def _condition_on(
    name: str, same: Sequence[Values], differing: Sequence[Values], everyone: Sequence[Values]
) -> Selection | None:
    good, bad, known = (_levels(name, configs) for configs in (same, differing, everyone))
    others = [value for value in known if value not in good]
    if good and are_numbers([*good, *bad]) and min(bad) > max(good):
        clauses = [Clause(name, ">", max(good))]
    elif good and are_numbers([*good, *bad]) and max(bad) < min(good):
        clauses = [Clause(name, "<", min(good))]
    elif good and len(good) < len(others):
        clauses = [Clause(name, "!=", value) for value in good]
    else:
        return Selection(tuple((Clause(name, "==", v),) for v in others)) if others else None
    return Selection((tuple(clauses),))


def _levels(name: str, configs: Sequence[Values]) -> list[Any]:
    return list({label(own[name]): own[name] for own in configs if name in own}.values())


def telling_apart(conditions: Sequence[Selection], untried: Mapping[str, Values]) -> list[str]:
    """Return the keys of configs on which the conditions disagree, one for each way they do."""
    by_pattern: dict[tuple[bool, ...], str] = {}
    for key, values in untried.items():
        pattern = tuple(condition.holds(values) for condition in conditions)
        if len(set(pattern)) > 1:
            by_pattern.setdefault(pattern, key)
    return list(by_pattern.values())[: len(conditions) - 1]


def proposal(
    same: Sequence[Values], differing: Sequence[Values], everyone: Sequence[Values]
) -> Selection | None:
    """Return a condition for --redo that errs on the side of redoing, or None if none fits."""
    by_effect: dict[tuple[bool, ...], Selection] = {}
    for condition in explanations(same, differing, everyone):
        by_effect.setdefault(tuple(map(condition.holds, everyone)), condition)
    if by_effect:
        return Selection(tuple(way for own in by_effect.values() for way in own.alternatives))
    if not same:
        return None
    ways = dict.fromkeys(str(_widest_around(values, same)) for values in differing)
    return Selection.parse(" or ".join(ways)) if len(ways) <= _MOST_LEVELS else None


def _widest_around(values: Values, same: Sequence[Values]) -> Selection:
    """Return the fewest of a config's values that tell it from all that stayed the same."""
    clauses = [Clause(name, "==", value) for name, value in values.items()]
    for clause in list(clauses):
        fewer = tuple(other for other in clauses if other is not clause)
        if fewer and not any(map(Selection((fewer,)).holds, same)):
            clauses = list(fewer)
    return Selection((tuple(clauses),))
