"""What the task needs from an architecture, and the pieces that several of them use."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from gensweep.analysis import UndefinedMetricError
from gensweep.trainables.parts import Plugin
from gensweep.trainables.seq2seq.vocabulary import END, PAD, START, Corpus, Pairs, Tokens, lengths
from gensweep.trainables.training.devices import to_device


class SequenceModel(nn.Module, Plugin):
    """Define `forward(source, previous)`, which gives logits [line, step, action].

    Both are tensors [line, position], filled up with PAD. `previous` holds the action before each
    step, and a step must not see later ones. There are `len(corpus.commands)` words and
    `len(corpus.actions)` actions, in lines of up to `corpus.longest_source` and `longest_target`.

    To train or decode in another way, define `loss` and `predict` instead. Their inputs are NumPy
    arrays, so that lengths never have to be read back from a device; `self.tensor` uploads one.
    """

    def __init__(self, config: Any, corpus: Corpus) -> None:
        super().__init__()
        self.config = config
        self._action_count, self._longest = len(corpus.actions), corpus.longest_target

    def loss(self, pairs: Pairs, rng: np.random.Generator) -> torch.Tensor:
        """Cross-entropy summed over each line's actions, and averaged over lines."""
        logits = self._checked_logits(self.tensor(pairs.source), self.tensor(shifted(pairs.target)))
        return summed_loss(nn.Identity(), logits, pairs.target)

    def predict(self, source: Tokens, length: int) -> torch.Tensor:
        """Greedy outputs [line, at most `length`]; what follows END is arbitrary."""
        words, previous = self.tensor(source), []

        def advance(action: torch.Tensor) -> torch.Tensor:
            previous.append(action)
            return self._checked_logits(words, torch.stack(previous, dim=1))[:, -1]

        return greedy(advance, len(source), min(length, self._longest), self.device)

    def represent(self, source: Tokens) -> torch.Tensor:
        """Optional: the encoder's state for each command, [line, width], for the geometry."""
        raise UndefinedMetricError(f"{type(self).__name__} has no `represent`")

    @classmethod
    def _lacking(cls) -> Sequence[str]:
        needs_forward = cls.loss is SequenceModel.loss or cls.predict is SequenceModel.predict
        return ["forward"] if needs_forward and cls.forward is nn.Module.forward else []

    def _checked_logits(self, source: torch.Tensor, previous: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self(source, previous)
        if logits.shape != (wanted := (*previous.shape, self._action_count)):
            raise ValueError(
                f"{type(self).__name__}.forward gave the shape {tuple(logits.shape)}. Give "
                f"[line, step, action], which is {wanted} here."
            )
        return logits

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For the optimiser. A group's `lr_factor` multiplies the learning rate."""
        return [{"params": list(self.parameters())}]

    def _groups_with_faster(self, table: torch.Tensor, factor: float) -> list[dict[str, Any]]:
        others = [weight for weight in self.parameters() if weight is not table]
        return [{"params": others}, {"params": [table], "lr_factor": factor}]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return to_device(array, self.device)


def summed_loss(
    head: Callable[[torch.Tensor], torch.Tensor], states: torch.Tensor, target: Tokens
) -> torch.Tensor:
    """The loss from `states` [line, step, width], with no logits computed for padding."""
    real = target != PAD
    rows = to_device(np.flatnonzero(real), states.device)
    logits = head(states.flatten(0, 1).index_select(0, rows))
    answers = to_device(target[real], states.device)
    return functional.cross_entropy(logits.float(), answers, reduction="sum") / len(target)


def greedy(
    advance: Callable[[torch.Tensor], torch.Tensor], lines: int, length: int, device: torch.device
) -> torch.Tensor:
    """Decode with `advance`, which takes each line's last action and gives the next logits."""
    action = torch.full((lines,), START, device=device)
    ended = torch.zeros_like(action, dtype=torch.bool)
    actions = []
    for _ in range(length):
        action = advance(action).argmax(-1)
        actions.append(action)
        ended |= action == END
        if ended.all():
            break
    return torch.stack(actions, dim=1)


def takes_kernels(device: torch.device) -> bool:
    """Whether a model on it goes through `cpu`, which gives the same result, but sooner."""
    return device.type == "cpu"


def shifted(target: Tokens) -> Tokens:
    """A decoder's inputs under teacher forcing."""
    return np.concatenate([np.full((len(target), 1), START), target[:, :-1]], axis=1)


def attend(
    queries: torch.Tensor, keys: torch.Tensor, padding: torch.Tensor | None = None
) -> torch.Tensor:
    """Dot-product weights [line, query, key]; `padding` is [line, key]."""
    scores = queries @ keys.mT
    if padding is not None:
        scores = scores.masked_fill(padding[:, None], -torch.inf)
    return scores.softmax(-1)


def at_end(outputs: torch.Tensor, tokens: Tokens) -> torch.Tensor:
    """`outputs` [line, position, width] at each line's END."""
    ends = to_device(lengths(tokens) - 1, outputs.device)
    return outputs[torch.arange(len(ends), device=ends.device), ends]
