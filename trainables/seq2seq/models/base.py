"""What the task needs from an architecture, and the pieces that several of them use."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from gensweep.trainables.seq2seq.config import Seq2SeqConfig
from gensweep.trainables.seq2seq.vocabulary import END, PAD, START, Corpus, Pairs, Tokens, lengths
from gensweep.trainables.training.devices import to_device


class SequenceModel(nn.Module, ABC):
    """Inputs arrive as host arrays, so that lengths never have to be read back from a device."""

    def __init__(self, config: Seq2SeqConfig, corpus: Corpus) -> None:
        super().__init__()
        self.config = config

    @abstractmethod
    def loss(self, pairs: Pairs, rng: np.random.Generator) -> torch.Tensor:
        """Cross-entropy summed over each line's actions, and averaged over lines."""

    @abstractmethod
    def predict(self, source: Tokens, length: int) -> torch.Tensor:
        """Greedy outputs [line, at most `length`]; what follows END is arbitrary."""

    @abstractmethod
    def represent(self, source: Tokens) -> torch.Tensor:
        """The encoder's state for each command: [line, width]."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For the optimiser. A group's `lr_factor` multiplies the learning rate."""
        return [{"params": list(self.parameters())}]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return to_device(array, self.device)

    def summed_loss(
        self, head: Callable[[torch.Tensor], torch.Tensor], states: torch.Tensor, target: Tokens
    ) -> torch.Tensor:
        """The loss from `states` [line, step, width], with no logits computed for padding."""
        real = target != PAD
        logits = head(states.flatten(0, 1).index_select(0, self.tensor(np.flatnonzero(real))))
        answers = self.tensor(target[real])
        return functional.cross_entropy(logits.float(), answers, reduction="sum") / len(target)

    def greedy(
        self, advance: Callable[[torch.Tensor], torch.Tensor], lines: int, length: int
    ) -> torch.Tensor:
        """Decode with `advance`, which takes each line's last action and gives the next logits."""
        action = torch.full((lines,), START, device=self.device)
        ended = torch.zeros_like(action, dtype=torch.bool)
        actions = []
        for _ in range(length):
            action = advance(action).argmax(-1)
            actions.append(action)
            ended |= action == END
            if ended.all():
                break
        return torch.stack(actions, dim=1)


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
