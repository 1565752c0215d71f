import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import ROOT

SCRIPT = Path(__file__).with_name("lab")
CHECKOUT = (
    "analysis",
    "data",
    "search",
    "trainables",
    "constraints.txt",
    "pyproject.toml",
    "README.md",
)


class Lab:
    """Hosts with their own disks, processes and addresses, and no route out. See `lab`."""

    def __init__(self, folder):
        self.project, self.state = folder / "project", folder / "state"
        self.project.mkdir()
        for name in CHECKOUT:
            copy = ["rsync", "-r", "--exclude=__pycache__", ROOT / name, self.project]
            subprocess.run(copy, check=True)
        self.settings = {
            **os.environ,
            "VENV": sys.prefix,
            "PROJECT": str(self.project),
            "STATE": str(self.state),
            "LAB_PREFIX": f"gs{os.getpid()}",
        }

    def do(self, *words):
        subprocess.run([SCRIPT, *words], env=self.settings, check=True)

    def start(self, host, command, **options):
        return subprocess.Popen(
            [SCRIPT, "on", host, command],
            env=self.settings,
            text=True,
            stdin=subprocess.DEVNULL,
            **options,
        )

    def on(self, host, command, code=0):
        """Run a command as the host's user, and return all that it printed."""
        with tempfile.TemporaryFile("w+") as output:  # not a pipe, which ssh's masters keep open
            found = self.start(host, command, stdout=output, stderr=output).wait(400)
            output.seek(0)
            text = output.read()
        assert code in (None, found), f"{command}\n{text[-4000:]}"
        return text

    def write(self, name, content):
        """A file in the launcher's home folder."""
        text = content if isinstance(content, str) else json.dumps(content)
        self.on("launcher", f"printf %s {shlex.quote(text)} > {name}")

    def copy(self, source, folder):
        subprocess.run(["cp", "-a", source, folder], check=True)

    def home(self, host):
        return self.state / "hosts" / host / "home/ubuntu"


@pytest.fixture(scope="module")
def lab():
    assert os.geteuid() == 0, "these tests make network namespaces; run them as root"
    folder = Path(tempfile.mkdtemp(prefix="gensweep-lab-"))
    folder.chmod(0o755)
    made = Lab(folder)
    try:
        made.do("net")
        made.do("boot", "launcher", "10.77.0.2")
        made.on(
            "launcher", "cp -r /opt/project/* . && pip install -q --no-build-isolation --no-deps ."
        )
        yield made
    finally:
        made.do("destroy")
        shutil.rmtree(folder)
