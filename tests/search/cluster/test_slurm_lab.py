"""A real Slurm on throw-away hosts: a login node, and two nodes that share a folder with it."""

import json
import re
import secrets

import pytest

from gensweep.search.store.database import Store
from support import timeless, wait_until

pytestmark = pytest.mark.cluster
NODES = {"node1": "10.77.0.11", "node2": "10.77.0.12"}
CONFIG = """
ClusterName=lab
SlurmctldHost=launcher(10.77.0.2)
SlurmUser=root
AuthInfo=socket=/run/munge.socket,cred_expire=5
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MailProg=/bin/true
NodeName=node1 NodeAddr=10.77.0.11 CPUs=4 Gres=gpu:2
NodeName=node2 NodeAddr=10.77.0.12 CPUs=4 Gres=gpu:2
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1 GraceTime=45
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
# In its first SLOW_STARTS jobs it dawdles, so that no speed of the machine lets it finish early.
TASK = """
import os, random, time
from gensweep.trainables import Task, TaskConfig

class Settings(TaskConfig):
    drift: float = 0.0

class Walk(Task[Settings]):
    config_class, steps = Settings, 2000

    def __init__(self, config, seed):
        super().__init__(config, seed)
        self.step, self.place = 0, 0.0

    def train(self, steps):
        for self.step in range(self.step + 1, self.step + steps + 1):
            self.place = 0.999 * self.place + random.gauss(self.config.drift, 1)
        is_slow = int(os.environ.get("SLURM_RESTART_COUNT", 0)) < int(os.environ["SLOW_STARTS"])
        time.sleep(1.5 if is_slow else 0)
        return {"train/loss": abs(self.place)}

    def evaluate(self, final):
        return {"walk/place": self.place}

    def state_dict(self):
        return {"step": self.step, "place": self.place}

    def load_state_dict(self, state):
        self.step, self.place = state["step"], state["place"]
"""
# No run saves by the clock, so any checkpoint is one that the coming limit asked for.
SWEEP = {"task": "walk.py:Walk", "space": {"drift": [0.1, 0.2]}, "checkpoint_seconds": 3600}
SWEEP["resources"] = {"gpu": 0}


@pytest.fixture(scope="module")
def login(lab):
    """Runs a command on the login node, in the shared folder."""
    shared, key = lab.state / "shared", secrets.token_hex(32)
    (shared / "slurm.conf").write_text(CONFIG)
    (shared / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1")  # the one that asks for no mount
    (shared / "gres.conf").write_text(
        "Name=gpu File=/dev/null\nName=gpu File=/dev/zero"
    )  # as cards
    (shared / "walk.py").write_text(TASK)
    (shared / "walk.yaml").write_text(json.dumps(SWEEP))
    for name, address in NODES.items():
        lab.do("boot", name, address)
        installed = "venv/lib/python*/site-packages"
        for package in lab.home("launcher").glob(f"{installed}/gensweep*"):
            lab.copy(package, next(lab.home(name).glob(installed)))
    for name in ("launcher", *NODES):
        daemon = "slurmctld -D" if name == "launcher" else "slurmd -D"
        lab.do(
            "root",
            name,
            f"mkdir /run/slurm; (umask 077; echo {key} > /run/munge.key); "
            "munged --force --key-file=/run/munge.key --socket=/run/munge.socket "
            "--pid-file=/run/munge.pid --log-file=/tmp/munge.log --seed-file=/run/munge.seed; "
            f"setsid -f {daemon} < /dev/null > /tmp/slurm.log 2>&1",
        )

    def run(command, code=0):
        return lab.on("launcher", f"cd /opt/shared; {command}", code)

    wait_until(lambda: run("sinfo -h -p usual -o '%D %T'", None).split() == ["2", "idle"], 60)
    return run


def steps_of(lab, name):
    with Store(lab.state / "shared/gensweep-store") as store:
        return [run.step for run in store.runs(store.sweep(name).uid)]


def test_a_sweep_outlasts_two_time_limits_and_equals_a_local_run(lab, login):
    submit = "SLOW_STARTS=2 gensweep submit walk.yaml --slurm --nodes 2 --sbatch=--time=1"
    assert "Invalid partition" in login(f"{submit} --sbatch '-p none'", code=1)
    assert "Submitted walk as the Slurm job" in login(submit)
    assert "already in Slurm job" in login(submit, code=1)
    wait_until(lambda: steps_of(lab, "walk"))
    assert re.search(
        r"walk: running.*\n  job: Slurm job \d+, running node\[1-2\]\n  driver: .* on node1",
        login("gensweep status walk"),
    )

    log = login("gensweep logs walk --follow")
    assert log.count("Requeueing") == 2, log
    assert log.count("node1 with 1 CPU and 0 GPU") == log.count("node2 with 1 CPU and 0 GPU") == 3
    assert re.search(r"resumed from step [1-9]", log), log
    assert "walk: done" in login("gensweep status walk")

    login("SLOW_STARTS=0 gensweep run walk.yaml --inline --store local")
    there, here = (
        json.loads(login(f"gensweep results walk --runs --format json --store {store}"))
        for store in ("gensweep-store", "local")
    )
    assert [*map(timeless, there)] == [*map(timeless, here)]
    assert all(row["walk/place"] for row in there)
    with Store(lab.state / "shared/gensweep-store") as store:
        assert {run.environment["host"] for run in store.runs(store.sweep("walk").uid)} == {*NODES}
    for name in NODES:
        wait_until(lambda name=name: "raylet" not in lab.on(name, "ps -e -o comm"))
        assert "tcp" not in lab.on(name, "cat /tmp/refused.log", code=None)


def output_of(lab, name):
    with Store(lab.state / "shared/gensweep-store") as store:
        path = store.slurm_folder(store.sweep(name).uid) / "output.txt"
    return path.read_text() if path.exists() else ""


@pytest.mark.parametrize(
    ("name", "options", "cards"),
    [
        ("gpus", "--gpus=3", [1, 2]),
        ("gres", "--gres=gpu:2", [2, 2]),
        ("per-task", "--gpus-per-task=1 --ntasks-per-node=2", [2, 2]),
        ("exclusive", "--exclusive --gpus=4", [2, 2]),
    ],
)
def test_ray_gets_the_cards_that_the_job_was_given(lab, login, name, options, cards):
    flags = " ".join(f"--sbatch={option}" for option in options.split())
    settings = "SLOW_STARTS=9 SBATCH_OUTPUT=/dev/null SBATCH_NO_REQUEUE=1"
    said = login(
        f"{settings} gensweep submit walk.yaml --slurm --nodes 2 {flags} --no-reuse "
        f"--set name={name} --set resources.gpu=1"
    )
    assert ("one CPU a node" in said) == (name in ("gpus", "gres"))
    assert "Requeue=1" in login("scontrol show job $(squeue -h -o %i)")
    log = wait_until(lambda: re.search(r"Sweep |Error", text := output_of(lab, name)) and text)
    assert f"Stopped {name}" in login(f"SQUEUE_PARTITION=urgent gensweep stop {name}")
    assert sorted(map(int, re.findall(r"CPU and (\d) GPU", log))) == cards, log
    assert ("too few CPUs" in log) == (name in ("gpus", "gres"))


def test_a_pre_empted_run_on_the_second_node_saves_and_stop_in_the_grace_is_final(lab, login):
    login("SLOW_STARTS=9 gensweep submit walk.yaml --slurm --nodes 2 --set name=other --no-reuse")
    wait_until(lambda: len(steps := steps_of(lab, "other")) == 2 and all(steps))
    urgent = "sbatch -p urgent --nodes=2 --exclusive --output=/dev/null --wrap 'sleep 1'"
    login(urgent)
    # Each node has one CPU, so one of the two runs was on the second.
    wait_until(lambda: len(re.findall("resumed from step [1-9]", output_of(lab, "other"))) == 2)
    assert int(re.search(r"ends the job in (\d+)s", output_of(lab, "other"))[1]) > 30
    assert "worker" not in output_of(lab, "other")
    assert "already being run by process" in login("gensweep rm other --yes", code=1)

    login(urgent)
    wait_until(lambda: output_of(lab, "other").count("Slurm ends the job") == 2)
    assert "Stopped other" in login("gensweep stop other")
    assert "other: interrupted" in login("gensweep status other")
    assert output_of(lab, "other").count("Requeueing") == 1
    assert "gensweep" not in login("squeue --noheader --format=%j")
    assert "is not running" in login("gensweep stop other")
    # Ray, if orphaned, would hold its node until it had missed its head for a minute.
    assert "completion process took" not in lab.on("launcher", "cat /tmp/slurm.log")


def test_a_script_runs_traced_and_its_private_file_stays_out_of_the_store(lab, login):
    script = lab.state / "shared/script"
    script.mkdir()
    (script / "run.sh").write_text("""echo "{'y': $(cat scale), 'key': $(wc -c < key)}"\n""")
    (script / "traced.yaml").write_text("{command: sh run.sh, resources: {gpu: 0}}")
    (script / "scale").write_text("3")
    script.chmod(0o777)
    login("umask 077; printf made-up-secret > script/key")
    login("gensweep submit script/traced.yaml --slurm --follow")
    with Store(lab.state / "shared/gensweep-store") as store:
        (run,) = store.runs(store.sweep("traced").uid)
    assert (run.metrics["y"], run.metrics["key"], run.environment["observer"]) == (3, 14, "tracer")
    assert run.environment["host"] in NODES
    login("grep -r made-up-secret gensweep-store", code=1)
    (script / "scale").write_text("4")
    assert "scale was edited" in login("gensweep submit script/traced.yaml --slurm", code=2)
