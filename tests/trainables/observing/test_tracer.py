"""A traced program behaves as it does by hand."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from gensweep.trainables.run.probe import probe
from projects import KINDS, keys_for, leave, values_of, write_work
from support import alive, note, run_here, start_gensweep, stored_runs, wait_until, write_sweep

PROGRAMS = {
    "an exit code": "raise SystemExit(7)",
    "a fatal signal": "os.kill(os.getpid(), signal.SIGSEGV)",
    "a handled signal": """
signal.signal(signal.SIGTERM, lambda *_: print("caught"))
os.kill(os.getpid(), signal.SIGTERM); print("on")""",
    "a timer that interrupts its calls": """
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
print(sum(os.path.exists("program.py") for _ in range(5000))); signal.setitimer(0, 0)""",
    "threads": """
from concurrent.futures import ThreadPoolExecutor
print(sum(ThreadPoolExecutor(8).map(lambda _: len(open("program.py").read()), range(400))))""",
    "an exec from a thread": """
threading.Thread(target=os.execvp, args=("echo", ["echo", "replaced"])).start(); time.sleep(30)""",
    "forked and spawned workers": """
import multiprocessing
if __name__ == "__main__":
    for way in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(way).Pool(2) as pool:
            print(pool.map(os.path.getsize, ["program.py"] * 3))""",
    "job control": """
child = subprocess.Popen(["sleep", "30"]); child.send_signal(signal.SIGSTOP)
print(os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1]))
child.terminate(); time.sleep(0.3); print(child.poll())
child.send_signal(signal.SIGCONT); print(child.wait())""",
    "a closed pipe": """
print(subprocess.run("yes | head -1; echo ${PIPESTATUS[0]}", shell=True, executable="bash"))""",
    "a signal to its own group": """
signal.signal(signal.SIGHUP, lambda *_: print("caught")); os.killpg(0, signal.SIGHUP)""",
    "its own streams by their paths": """
os.system("echo through a pipe | cat /dev/stdin; bash -c 'cat <(echo substituted)'")""",
    "its umask": """
os.umask(0o77); far = os.environ["FAR"]; open(far, "w"); print(oct(os.stat(far).st_mode))
os.remove(far)""",
    "a Unix socket in its temporary folder": """
import socket, tempfile
with tempfile.TemporaryDirectory() as folder:
    socket.socket(socket.AF_UNIX).bind(folder + "/listener-12345678"); print("bound")""",
    "odd names": """
name = b"\\xff caf\\xc3\\xa9\\n"; open(name, "w").write("x"); print(open(name).read())
os.remove(name)
print(os.path.exists("x" * 5000), os.path.exists(""))""",
    "its arguments and variables under a launcher": """
code = "import os, sys; print(sys.argv, os.environ['A'], any('mine' in p for p in sys.path))"
subprocess.run([sys.executable, "-c", code, "é", ""], env={"A": "1", "PYTHONPATH": "mine"})""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_traced_program_does_what_it_does_by_hand(name, tmp_path, monkeypatch):
    monkeypatch.setenv("FAR", str(tmp_path / "far"))
    head = "import os, signal, subprocess, sys, threading, time\n"
    leave({"a/b/project/program.py": head + PROGRAMS[name]})
    home, words = tmp_path / "a/b/project", [sys.executable, "-u", "program.py"]
    by_hand = subprocess.run(
        words, cwd=home, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    )
    traced = probe(words, home, 60)
    assert (traced.code, traced.output) == (by_hand.returncode, by_hand.stdout.decode())
    assert (traced.is_traced, traced.refusal) == (True, None)


@pytest.mark.parametrize("launcher", ["PYTHONPATH=.", "env -i"])
def test_a_launcher_that_resets_the_environment_keeps_the_hooks(launcher):
    script = "import sys\nprint({'hooks': int('_gensweep.startup.loggers' in sys.modules)})"
    leave({"train.py": script, "run.sh": f"{launcher} {sys.executable} train.py"})
    assert run_here(command="sh run.sh")[0].runs["hooks"].tolist() == [1]
    leave({"plot.py": ""})  # Python lists its PYTHONPATH before any hook is there
    assert len(run_here(command="sh run.sh", seeds=2)[1]) == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_run_whose_tracer_is_killed_leaves_no_process_and_is_tried_again(kind):
    pids = note("pids")
    write_work(
        [
            f"v = int(os.path.exists('{pids}'))",
            "child = subprocess.Popen(['sleep', '600'], start_new_session=True)",
            f"v or open('{pids}', 'w').write(f'{{os.getppid()}} {{os.getpid()}} {{child.pid}}')",
            "v or time.sleep(600)",
        ]
    )
    sweep = start_gensweep("run", write_sweep(**keys_for(kind)))
    found = wait_until(lambda: pids.exists() and pids.read_text().split())
    tracer, *traced = (psutil.Process(int(pid)) for pid in found)
    tracer.send_signal(signal.SIGKILL)
    assert "retry 1 of 3" in sweep.communicate(timeout=120)[1]
    assert (stored_runs()[0].metrics["v"], alive(traced)) == (1, [])


@pytest.mark.slow
def test_under_another_tracer_python_observes_and_the_sweep_says_so_once():
    write_work(["v = int(open('data').read())"])
    leave({"data": "3"})
    command = ["strace", "-f", "-e", "trace=none", "-o", os.devnull, sys.executable]
    command += [Path(sys.executable).with_name("gensweep"), "run", "--inline"]
    sweep = write_sweep(**keys_for("command", seeds=2))
    said = subprocess.run([*command, sweep], capture_output=True, text=True).stderr
    assert said.count("Runs are not traced") == 1
    for run in stored_runs():
        assert (run.environment["observer"], run.lendable, run.metrics["v"]) == ("python", False, 3)
        assert "data" in run.reads


def test_a_run_that_starts_a_container_is_not_lent():
    Path("docker").write_bytes(Path("/bin/true").read_bytes())
    Path("docker").chmod(0o755)
    write_work(["v = os.system('./docker')"])
    assert values_of("command") == [0]
    (run,) = stored_runs()
    assert (run.environment["observer"], run.lendable) == ("tracer, except for docker", False)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["command", "function"])
def test_the_workers_of_a_data_loader_are_seen(kind, tmp_path):
    leave({tmp_path / f"far/{k}": str(k) for k in range(6)} | {"a/b/c/project/README": ""})
    os.chdir("a/b/c/project")
    item = f"lambda _, k: torch.tensor(int(open(f'{tmp_path}/far/{{k}}').read()))"
    files = f"type('Files', (), {{'__len__': lambda _: 6, '__getitem__': {item}}})()"
    loader = f"torch.utils.data.DataLoader({files}, num_workers=2)"
    write_work(["import torch", f"v = int(sum({loader}))"])
    assert values_of(kind, seeds=2) == [15, 15]
    for run in stored_runs():
        outside = {name for name in run.reads if name.startswith("/")}
        assert outside == {f"{tmp_path}/far/{k}" for k in range(6)}
        assert "torch" in run.libraries
