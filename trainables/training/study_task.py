"""What the two built-in studies add to a TorchTask."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from typing import TypeVar

import torch

from gensweep.trainables.parts import StudyConfig
from gensweep.trainables.task import UNTRAINED, Metrics, Missing
from gensweep.trainables.training.torch_task import TorchTask

Config = TypeVar("Config", bound=StudyConfig)


class StudyTask(TorchTask[Config]):
    """Trains until the data is fitted, and measures geometry beside the untrained network's."""

    def _adopt(self, model: torch.nn.Module) -> None:
        self._first_weights = deepcopy(model.state_dict())
        self.model = model.to(self.device)

    @abstractmethod
    def _fit_accuracies(self) -> Iterator[float | Missing]:
        """Those that `fit` names, just as the final evaluation gives them."""

    @abstractmethod
    def _geometry(self, *, shuffled: bool) -> Metrics:
        """Of the model as it is; if `shuffled`, with the controls that shuffle its labels."""

    def _needs_another_round(self) -> bool:
        if self._round >= self.config.rounds:
            return False
        known = (value for value in self._fit_accuracies() if not isinstance(value, Missing))
        return any(value < self.config.fit_accuracy for value in known)

    def geometry(self) -> Metrics:
        return {**self._geometry(shuffled=True), **self._untrained_geometry}

    @cached_property
    def _untrained_geometry(self) -> Mapping[str, float | Missing]:
        trained = deepcopy(self.model.state_dict())
        self.model.load_state_dict(self._first_weights)
        try:
            found = self._geometry(shuffled=False)
        finally:
            self.model.load_state_dict(trained)
        return {name + UNTRAINED: value for name, value in found.items()}
