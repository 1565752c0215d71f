"""The one Ray Trainable, which wraps any task."""

import io
import os
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from typing import Any

from ray import tune

from gensweep.data.cache import CACHE_VARIABLE
from gensweep.trainables.records import RunOrder
from gensweep.trainables.run import Run

_OUTPUT_FILE = "output.txt"
_OUTPUT_CHARACTERS = 100_000


class Envelope:
    """Carries an object through Tune, which otherwise copies, prints and keeps all it is given."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __deepcopy__(self, memo: object) -> "Envelope":
        return self

    def __repr__(self) -> str:
        return "envelope"


class TaskTrainable(tune.Trainable):
    """Checkpoints travel in results rather than as Tune's own, which need a shared disk."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["cpu"], "GPU": config["gpu"]}])

    def setup(self, config: dict[str, Any]) -> None:
        order: RunOrder = config["order"].content
        if order.cache:
            os.environ.setdefault(CACHE_VARIABLE, order.cache)
        if not order.gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray would leave it every card
        self._run = Run(order)
        self._output = ""

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
            progress = self._run.advance()
        self._output = (self._output + printed.getvalue())[-_OUTPUT_CHARACTERS:]
        if progress.outcome and self._output:
            files = {**progress.outcome.files, _OUTPUT_FILE: self._output.encode(errors="replace")}
            progress = replace(progress, outcome=replace(progress.outcome, files=files))
        return {"progress": Envelope(progress)}
