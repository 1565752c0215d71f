"""The contract that every task fulfils, built in or a user's own.

`task`, `config` and `testing` are that contract. `loading` finds a task and says what it is,
`runtime` makes one run of it, and `training` is what the two built-in studies share.
"""

from gensweep.trainables.config import TaskConfig
from gensweep.trainables.task import Metrics, Missing, Task

__all__ = ["Metrics", "Missing", "Task", "TaskConfig"]
