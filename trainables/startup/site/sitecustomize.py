"""Python imports this at start-up. It installs gensweep's hooks, and then loads the user's own."""

import importlib
import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    # This Python need not have gensweep, so the hooks are imported under a name of their own.
    package = sys.modules["_gensweep"] = type(sys)("_gensweep")
    package.__path__ = [os.path.dirname(os.path.dirname(here))]
    importlib.import_module("_gensweep.startup.hooks").install_from_environment()
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _start()
