import os
import shutil
import zipfile
from io import BytesIO
from pathlib import Path

import pytest
import yaml

from gensweep.search import Float, GensweepError, InputError, Sweep
from gensweep.search.cluster import parcel
from gensweep.search.ports import quiet_port
from projects import leave
from support import ROOT, gensweep, plan_of, run_traced, toy

FILES = [
    yaml.safe_load((ROOT / name).read_text())
    for name in ("cluster.yaml", "examples/lab-cluster.yaml")
]
LISTS = (
    "initialization",
    "setup",
    "head_setup",
    "worker_setup",
    "head_start_ray",
    "worker_start_ray",
)


@pytest.mark.parametrize("config", FILES)
def test_ray_accepts_the_file_and_fills_in_no_command(config):
    from ray.autoscaler._private.util import fillout_defaults, validate_config

    filled = fillout_defaults(config)
    if config["provider"]["type"] == "local":
        from ray.autoscaler._private.local.config import prepare_local

        filled = fillout_defaults(prepare_local(config)[0])
    validate_config(filled)
    assert all(filled[f"{name}_commands"] == config[f"{name}_commands"] for name in LISTS)
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())


def test_the_two_files_are_in_step_and_have_no_typo_that_ray_would_miss():
    import botocore.session
    from botocore.validate import validate_parameters

    aws, lab = FILES
    assert aws["head_start_ray_commands"][1:] == lab["head_start_ray_commands"]
    assert aws["setup_commands"][1:] == lab["setup_commands"][1:]
    assert all(
        aws[key] == lab[key] for key in ("worker_start_ray_commands", "file_mounts", "auth_mode")
    )
    assert set(aws["provider"]) == {"type", "region", "cache_stopped_nodes"}
    shape = (
        botocore.session.Session()
        .get_service_model("ec2")
        .operation_model("RunInstances")
        .input_shape
    )
    for kind in aws["available_node_types"].values():
        validate_parameters({**kind["node_config"], "MinCount": 1, "MaxCount": 1}, shape)
        assert kind["node_config"]["InstanceType"] in shape.members["InstanceType"].enum


def test_a_parcel_holds_only_what_is_needed_and_means_the_same_sweep(monkeypatch):
    Path("train.txt").write_text("IN: a OUT: A\n")
    Path("secret.txt").write_text("not for the cluster")

    def space(trial):
        trial.suggest_int("width", 2, 4, step=2)

    tasks = {
        "seq2seq": {"space": {"train_file": ["train.txt"], "lr": [0.1, 1]}},
        toy("Walk"): {"space": space},
    }
    built_in = parcel.pack(plan_of(task="seq2seq", **tasks["seq2seq"]), data_in_place=False)
    assert zipfile.ZipFile(BytesIO(built_in)).namelist() == ["sweep.pickle", "data/0/train.txt"]
    plan = plan_of(tasks=tasks, seeds=2, constraints=["train/loss < 1e-7"])
    with zipfile.ZipFile(BytesIO(parcel.pack(plan, data_in_place=False))) as archive:
        assert archive.namelist()[:2] == ["sweep.pickle", "data/0/train.txt"]
        archive.extractall("head")
    monkeypatch.setattr(parcel, "MAX_BYTES", 10)
    with pytest.raises(InputError, match=r"train\.txt.*--data-in-place"):
        parcel.pack(plan, data_in_place=False)
    Path("train.txt").unlink()
    there = parcel.unpack(Path("head").resolve())
    assert [cell.key for cell in there.design.cells] == [cell.key for cell in plan.design.cells]
    assert there.spec.as_written() == plan.spec.as_written()


@pytest.mark.parametrize(
    "keys",
    [
        {"threshold": {"parameter": "primitives", "success": "ood/accuracy >= 0.9", "within": 2}},
        {"tune": {"space": {"lr": Float(1e-4, 0.1, log=True), "steps": [10, 20]}}},
        {"racing": True, "budget": {"runs": 9}},
        {"early_stopping": {"method": "halving", "factor": 2}},
    ],
)
def test_each_kind_of_search_means_the_same_on_a_head(keys):
    plan = plan_of(task="seq2seq", space={"primitives": [3, 30, 300]}, **keys)
    with zipfile.ZipFile(BytesIO(parcel.pack(plan, data_in_place=False))) as archive:
        archive.extractall("head")
    assert parcel.unpack(Path("head").resolve()).for_the_store() == plan.for_the_store()


def test_a_cluster_that_is_not_there_is_named():
    sweep = Sweep(name="s", task=toy("bowl"))
    with pytest.raises(GensweepError, match="cannot be reached"):
        sweep.submit(address=f"127.0.0.1:{quiet_port()}")
    with pytest.raises(InputError, match="either --cluster"):
        sweep.submit()
    with pytest.raises(InputError, match="does not exist"):
        sweep.submit(cluster="none.yaml")


def test_doctor_finds_another_python_in_the_file_before_any_machine_is_up():
    text = (ROOT / "cluster.yaml").read_text()
    Path("cluster.yaml").write_text(text.replace("python=3.11", "python=3.9"))
    said = gensweep("doctor", "--cluster", "cluster.yaml", code=1).stdout
    assert f"Set python={parcel.python_version()} in its setup_commands" in said


def test_a_function_is_planned_and_run_where_its_files_are_not(tmp_path):
    leave({"laptop/f.py": "from lib.scale import N\ndef f(p, s): return {'y': N}"})
    leave({"laptop/lib/scale.py": "N = 6"})
    os.chdir("laptop")
    sent = parcel.pack(plan_of(task="f.py:f"), data_in_place=False)
    os.chdir(tmp_path)
    shutil.rmtree("laptop")
    zipfile.ZipFile(BytesIO(sent)).extractall("head")
    plan = parcel.unpack(Path("head").resolve())
    assert run_traced(plan=plan)[0].runs["y"].tolist() == [6]


def test_what_slurm_keeps_in_the_store_only_links_to_private_files():
    leave({"train.py": "print({'y': len(open('key').read())})", "key": "made-up-secret"})
    Path("key").chmod(0o600)
    sent = parcel.pack(
        plan_of(command="python train.py"), data_in_place=True, is_for_the_store=True
    )
    with zipfile.ZipFile(BytesIO(sent)) as archive:
        assert not any(b"made-up-secret" in archive.read(name) for name in archive.namelist())
        archive.extractall("job")
    assert run_traced(plan=parcel.unpack(Path("job").resolve()))[0].runs["y"].tolist() == [14]
