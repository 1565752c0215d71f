"""The contract that every task fulfils, built in or a user's own.

`task`, `config`, `parts` and `testing` are that contract. `entry` finds a task and says what it
is, `run` makes one run of it, and `training` is what the two built-in studies share.
"""

from typing import TYPE_CHECKING

from gensweep.data.exports import on_first_use

if TYPE_CHECKING:
    from gensweep.trainables.config import TaskConfig
    from gensweep.trainables.task import Metrics, Missing, Task
    from gensweep.trainables.training.torch_task import TorchTask

__all__ = ["Metrics", "Missing", "Task", "TaskConfig", "TorchTask"]
__getattr__ = on_first_use(
    __name__,
    {
        "Metrics": "trainables.task",
        "Missing": "trainables.task",
        "Task": "trainables.task",
        "TaskConfig": "trainables.config",
        "TorchTask": "trainables.training.torch_task",
    },
)
