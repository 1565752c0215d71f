"""Tasks that leave their process in a mess, or die in it."""

import ctypes
import faulthandler
import json
import logging
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

DEFAULTS = {"smoothing": 0.0}
AT_IMPORT = random.random()


def dirty(params, seed):
    """Reports what it finds, and then spoils each of those things."""
    found = {
        "module": DEFAULTS["smoothing"],
        "library": getattr(json, "spoilt", 0),
        "variable": float(os.environ.get("SPOILT", 0)),
        "folder": len(Path.cwd().parts),
        "at_import": AT_IMPORT,
        "draw": random.random(),
        "hash": hash("a word") % 1000,
    }
    DEFAULTS["smoothing"] = json.spoilt = params["x"]
    os.environ["SPOILT"] = str(params["x"])
    os.chdir("..")
    return found


def late(params, seed):
    library = __import__("tor" + "ch")  # by a computed name, so that nothing imports it ahead
    return {"draw": library.rand(1).item(), "threads": library.get_num_threads()}


def noisy(params, seed):
    logging.basicConfig(level=logging.INFO)
    faulthandler.enable()
    print("printed")
    logging.info("logged")
    subprocess.run(["echo", "from a child"], check=True)
    subprocess.run(["echo", "from a child, by name"], stdout=sys.stdout, check=True)
    return {"process": os.getpid()}


def ends_badly(params, seed):
    print("about to", params["how"])
    if params["how"] == "segfault":
        ctypes.string_at(0)
    if params["how"] == "exit":
        os._exit(3)
    if params["how"] == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if params["how"] == "hang":
        child = subprocess.Popen(["sleep", "600"])
        Path(os.environ["GENSWEEP_TEST_NOTES"], "pids").write_text(f"{os.getpid()} {child.pid}")
        wait_for_ever()
    return {"y": 1}


def wait_for_ever():
    time.sleep(600)
