"""Python imports this at start-up. It sets up gensweep's hooks, and then loads the user's own."""

import importlib
import json
import os
import sys


def _start() -> None:
    names = ("gensweep_imports", "gensweep_files", "gensweep_loggers")
    imports, files, loggers = map(importlib.import_module, names)
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    if settings_file := os.environ.get("GENSWEEP_WATCH"):
        with open(settings_file, encoding="utf-8") as file:
            settings = json.load(file)
        hooks = imports.install(settings)
        files.guard_script(settings, hooks)
        loggers.listen(settings, hooks)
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
