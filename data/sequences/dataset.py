"""Pairs of commands and actions as a task sees them, generated or read from files."""

from dataclasses import dataclass, field
from functools import cached_property

from gensweep.data.sequences.grammar import Example


@dataclass(frozen=True)
class SequenceData:
    """`train`, and `ood` and `test` where there are such."""

    splits: dict[str, list[Example]]
    familiar: tuple[str, ...] = ()
    """Primitives that training shows under modifiers. Known for generated data only."""
    novel: tuple[str, ...] = ()
    """Primitives that training shows only alone, and `ood` under modifiers."""
    cases: dict[str, list[str]] = field(default_factory=dict)
    """For `ood` and `test`, if their files say: the kind of each line."""

    @cached_property
    def lexicon(self) -> dict[str, str]:
        """The primitives: words that, alone in a training line, mean a single action."""
        return {
            command[0]: actions[0]
            for command, actions in self.splits["train"]
            if len(command) == len(actions) == 1
        }

    def count_properties(self) -> dict[str, float]:
        train = self.splits["train"]
        held_out = [
            line for name, lines in self.splits.items() if name != "train" for line in lines
        ]
        words = {word for line in train for word in line.command}
        actions = {action for line in train for action in line.actions}
        new_words = {word for line in held_out for word in line.command} - words
        new_actions = {action for line in held_out for action in line.actions} - actions
        return {
            "train_size": len(train),
            "ood_size": len(self.splits.get("ood", ())),
            "primitives": len(self.lexicon),
            "held_out_in_train": len({x.command for x in held_out} & {x.command for x in train}),
            "unseen_words": len(new_words) + len(new_actions),
            "lines_with_unseen_words": sum(
                not (words.issuperset(line.command) and actions.issuperset(line.actions))
                for line in held_out
            ),
        }
