"""A Chromium for the tests, and the pages that gensweep serves to it."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from gensweep.search.ports import quiet_port
from support import ROOT, start_gensweep

PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1440, "height": 900}
PATIENCE = 90_000  # milliseconds
IN_SIGHT = "element => Math.abs(element.getBoundingClientRect().top) < window.innerHeight"
HIDDEN = """() => [...document.querySelectorAll("td, th, img, p")]
    .filter(element => element.getBoundingClientRect().right > window.innerWidth)
    .map(element => element.outerHTML.slice(0, 100))"""


@contextmanager
def browser_tab(folder, program=None):
    """Of a Chromium that can reach loopback only."""
    guard = folder / "guard.so"
    source = ROOT / "tests/search/cluster/guard.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", guard, source, "-ldl"], check=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program or shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"],
            env={**os.environ, "LD_PRELOAD": str(guard)},
        )
        page = browser.new_context(viewport=DESKTOP).new_page()
        page.context.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        yield page
        browser.close()


@contextmanager
def link_from(*words, holding):
    with start_gensweep(*words, "--port", quiet_port()) as server:
        try:
            yield next(line for line in server.stdout if holding in line).split()[-1]
        finally:
            server.terminate()
