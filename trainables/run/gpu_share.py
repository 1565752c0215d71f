"""Making sure that a run which holds a share of a card, and imports torch, can use it."""

import re

from gensweep.trainables.entry.source import TaskSource
from gensweep.trainables.training import cards

_OTHER_FRAMEWORKS = re.compile(r"\b(import|from) (jax|flax|tensorflow|keras|cupy)\b")


def check_share(task: TaskSource) -> str | None:
    """Raises UnusableCardError. Returns a warning where the share may be meant only as a count."""
    code = task.hints
    places_itself = bool(task.code) and "TorchTask" not in code
    # A command may have another Python, and code for JAX often loads data with a CPU's torch.
    if task.is_command or (places_itself and _OTHER_FRAMEWORKS.search(code)):
        return None
    try:
        cards.require_usable_card()
    except cards.UnusableCardError:
        if places_itself and not cards.is_any_offered():
            return "it holds a share of a GPU, but its machine has no NVIDIA driver"
        raise
    return None
