"""Accuracy, compounds, surgery and parallelism of a sequence model (Kagitha 2020)."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gensweep.analysis import UndefinedMetricError, p_score
from gensweep.data.sequences.grammar import (
    CONJUNCTIONS,
    DIRECTIONS,
    MODIFIERS,
    Example,
    Words,
    example,
)
from gensweep.trainables.seq2seq.models.base import SequenceModel
from gensweep.trainables.seq2seq.models.lstm_attention import Encoding, LstmAttention
from gensweep.trainables.seq2seq.outline import case_metric
from gensweep.trainables.seq2seq.vocabulary import END, PAD, UNKNOWN, Corpus, Tokens
from gensweep.trainables.task import Metrics, Missing, or_missing
from gensweep.trainables.training.representations import Representation

_BATCH = 512
_INITIAL_STATES = 10
_FEW_LINES = 200  # a split this small is scored from ten initial states
_CONTEXTS = 4  # familiar primitives in the p-score, so that it is alike at every number of them
_NEEDS_GRAMMAR = Missing("no primitive is known to stand under the modifiers in training")


def share_right(output: Tokens, target: Tokens, interchangeable: Collection[int] = ()) -> float:
    return float(are_right(output, target, interchangeable).mean())


def are_right(
    output: Tokens, target: Tokens, interchangeable: Collection[int] = ()
) -> NDArray[np.bool_]:
    """Whether each line matches up to and including END.

    An action that training never saw is never matched. `interchangeable` actions match each other.
    """
    width = target.shape[1]
    output = np.pad(output, ((0, 0), (0, max(0, width - output.shape[1]))))[:, :width]
    alike = np.isin(output, list(interchangeable)) & np.isin(target, list(interchangeable))
    matches = ((output == target) & (target != UNKNOWN)) | alike
    past_end = np.arange(width) > (target == END).argmax(1)[:, None]
    right: NDArray[np.bool_] = np.all(matches | past_end, axis=1)
    return right


@dataclass(frozen=True)
class Evaluator:
    """Measures a model's accuracy and the geometry of its vectors."""

    model: SequenceModel
    corpus: Corpus

    def accuracy(
        self, split: str, lines: Sequence[Example] | None, cases: Sequence[str] = ()
    ) -> Metrics:
        """Exact match, and the same with all primitive actions counted as one."""
        exact: float | Missing
        syntax: float | Missing
        exact = syntax = Missing(f"the data has no {split} split")
        by_case = {}
        if lines:
            output, target = self._predict(lines, self._plainly)
            right = are_right(output, target)
            exact = float(right.mean())
            labels = np.resize(cases, len(right))
            for case in filter(None, dict.fromkeys(cases)):
                by_case[case_metric(split, case)] = float(right[labels == case].mean())
            syntax = Missing("no training line is a single word that means a single action")
            if len(self.corpus.primitives):
                syntax = share_right(output, target, self.corpus.primitives[:, 1].tolist())
        return {f"{split}/accuracy": exact, f"{split}/syntax_accuracy": syntax, **by_case}

    def predictions(
        self, lines: Sequence[Example], cases: Sequence[str]
    ) -> Iterator[dict[str, Any]]:
        """Just what `accuracy` scores, so a line comes once for each `draw` of the first state."""
        output, target = self._predict(lines, self._plainly)
        for row, right in enumerate(are_right(output, target).tolist()):
            draw, place = divmod(row, len(lines))
            yield {
                **({"case": cases[place]} if cases else {}),
                "draw": draw,
                "input": " ".join(lines[place].command),
                "target": " ".join(lines[place].actions),
                "output": " ".join(self.corpus.actions.decode(output[row])),
                "correct": right,
            }

    def compounds(self) -> Metrics:
        """`jump left left` (same) and `jump left right` (mixed), for each novel primitive."""
        metrics: dict[str, float | Missing] = {}
        for kind, seconds in (("same", DIRECTIONS), ("mixed", DIRECTIONS[::-1])):
            lines = [
                example((verb, *directions))
                for verb in self.corpus.data.novel
                for directions in zip(DIRECTIONS, seconds, strict=True)
            ]
            metrics[f"ood/compound_{kind}_accuracy"] = (
                share_right(*self._predict(lines, self._plainly))
                if lines
                else Missing("the split holds out no primitive")
            )
        return metrics

    def surgery(self, rng: np.random.Generator) -> float | Missing:
        """Instance substitution surgery on the `ood` commands that are a single phrase.

        Encode the command with a familiar primitive in place of the novel one, subtract that
        primitive's state, add the novel one's, and decode over the familiar command's outputs.
        """
        model, data = self.model, self.corpus.data
        if not isinstance(model, LstmAttention):
            return Missing("surgery is defined on the state of lstm_attention only")
        lines = [
            line
            for line in data.splits.get("ood", ())
            if line.command[0] in data.novel and not {*CONJUNCTIONS} & {*line.command}
        ]
        if not (lines and data.familiar):
            return Missing("ood has no single phrase with a held-out primitive")

        def operate(commands: Sequence[Words], length: int) -> torch.Tensor:
            donors = [
                data.familiar[k] for k in rng.integers(len(data.familiar), size=len(commands))
            ]
            start = model.initial_state(len(commands))
            retrieved, familiar, novel = (
                model.encode(self.corpus.commands.encode(group), start)
                for group in (
                    [(donor, *words[1:]) for donor, words in zip(donors, commands, strict=True)],
                    [(donor,) for donor in donors],
                    [words[:1] for words in commands],
                )
            )
            hidden, cell = (retrieved.state[i] - familiar.state[i] + novel.state[i] for i in (0, 1))
            return model.decode(Encoding(retrieved.outputs, (hidden, cell)), length)

        return share_right(*self._predict(lines, operate))

    def parallelism(self, rng: np.random.Generator, *, with_control: bool = True) -> Metrics:
        """The p-score of modifiers in the encoder's state, with primitives as the contexts."""
        names = ["geometry/p_score_modifier"]
        if with_control:
            names.append("geometry/p_score_modifier_shuffled")
        data = self.corpus.data
        if not data.familiar:
            return dict.fromkeys(names, _NEEDS_GRAMMAR)
        verbs = data.familiar[:_CONTEXTS] + data.novel
        factors = np.array([(m, v) for v in range(len(verbs)) for m in range(len(MODIFIERS))])
        try:
            states = self._states([(verb, *modifier) for verb in verbs for modifier in MODIFIERS])
        except UndefinedMetricError as error:
            return dict.fromkeys(names, Missing(str(error)))

        def mean_score(shuffled: bool) -> float:
            return fmean(
                p_score(vectors, rng.permutation(factors) if shuffled else factors, 0, draws=1)
                for vectors in states
            )

        return {name: or_missing(mean_score, name.endswith("shuffled")) for name in names}

    def representations(self) -> list[Representation]:
        """The encoder's state for `left` and `right` after familiar and novel primitives."""
        data = self.corpus.data
        commands = [(v, way) for v in data.familiar[:_CONTEXTS] + data.novel for way in DIRECTIONS]
        if not commands or type(self.model).represent is SequenceModel.represent:
            return []
        return [
            Representation(verb, way, verb in data.novel, vector)
            for (verb, way), vector in zip(commands, self._states(commands).mean(0), strict=True)
        ]

    def _states(self, commands: Sequence[Words]) -> NDArray[np.float32]:
        """[initial state, command, dimension]"""
        source = self.corpus.commands.encode(commands)
        states = [self.model.represent(source) for _ in range(_INITIAL_STATES)]
        return torch.stack(states).float().cpu().numpy()

    def answers(self, lines: Sequence[Example]) -> list[Words]:
        output = self._plainly([line.command for line in lines], self.corpus.longest_target)
        return [self.corpus.actions.decode(row) for row in output.cpu().numpy()]

    def _plainly(self, commands: Sequence[Words], length: int) -> torch.Tensor:
        return self.model.predict(self.corpus.commands.encode(commands), length)

    def _predict(
        self, lines: Sequence[Example], predict: Callable[[Sequence[Words], int], torch.Tensor]
    ) -> tuple[Tokens, Tokens]:
        """Outputs and targets, of one shape and in the order of `lines`, which may be repeated."""
        if isinstance(self.model, LstmAttention) and len(lines) <= _FEW_LINES:
            lines = list(lines) * _INITIAL_STATES
        target = self.corpus.actions.encode([line.actions for line in lines])
        output = np.full_like(target, PAD)
        # A batch stops at its longest target, so let its lines be alike.
        order = np.argsort([len(line.actions) for line in lines], kind="stable")
        for start in range(0, len(lines), _BATCH):
            batch = order[start : start + _BATCH]
            part = predict([lines[k].command for k in batch], len(lines[batch[-1]].actions) + 1)
            output[batch, : part.shape[1]] = part.cpu().numpy()
        return output, target
