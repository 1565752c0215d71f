"""The contract that every task fulfils, built in or a user's own."""

from gensweep.trainables.config import TaskConfig
from gensweep.trainables.task import Metrics, Missing, Task

__all__ = ["Metrics", "Missing", "Task", "TaskConfig"]
