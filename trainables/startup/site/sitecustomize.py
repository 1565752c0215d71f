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
    if hasattr(sys, "addaudithook"):
        importlib.import_module("_gensweep.startup.hooks").install_from_environment()
    else:
        sys.stderr.write("gensweep: this Python is older than 3.8, so its loggers are not read.\n")
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _start()
