"""Whatever a script logs arrives as the right curve, or the user is told."""

import json
import math
import random
import re
from pathlib import Path

import pytest

from gensweep.search import InputError, load_results
from gensweep.trainables.entry.command_task import ReportRules
from gensweep.trainables.metrics.files import MadeFile
from gensweep.trainables.metrics.merging import merge
from gensweep.trainables.metrics.metrics_files import MetricsFiles
from gensweep.trainables.metrics.patterns import Patterns
from gensweep.trainables.metrics.printed import PrintedMappings
from gensweep.trainables.metrics.tensorboard import TensorBoard
from support import gensweep, plan_of, run_here, stored_runs, write_sweep


def curves(heard):
    found = {}
    for step, values in heard.points:
        for name, value in values.items():
            found.setdefault(name, []).append((step, value))
    return found


def finals(heard):
    return {name: curve[-1][1] for name, curve in curves(heard).items()}


def in_files(texts, attempts=None, **rules):
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    files = [MadeFile(name, Path(name), (attempts or {}).get(name, 1)) for name in texts]
    rules = ReportRules(**rules)
    return merge(MetricsFiles(lambda: files, rules, "logs").logs(has_ended=True), rules)


def printed(text, reader=None, **rules):
    reader = reader or PrintedMappings({"lr": 0.1}, ["loss"])
    for line in text.splitlines():
        reader.see(line)
    return merge(reader.logs(has_ended=True), ReportRules(**rules))


@pytest.mark.parametrize(
    "text",
    [
        "step,loss\n1,0.5\n",
        "# step,loss\n1,0.5\n",
        '#{"t_start": 17, "env": "a"}\nstep,loss\n1,0.5\n',
        "My results\n\nstep\tloss\n1\t0.5\n",
        "sep=;\nstep;loss\n1;0,5\n",
        "step  loss\n1  5e-1",
        'step,loss,note\n1,"tensor(0.5000, device=\'cuda:0\')","two\nlines"\n',
        '{"step": 1, "loss": "0.5"}',
        '[{"step": 1, "loss": 0.5}]',
        '{\n "step": 1,\n "loss": 0.5\n}',
        '{"history": [{"step": 1, "loss": 0.5}], "best": null}',
        '{"loss": [0.5]}',
    ],
)
def test_forms_of_a_file(text):
    heard = in_files({"metrics": text})
    assert (curves(heard), heard.remarks) == ({"loss": [(1, 0.5)]}, [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("epoch,split,acc\n1,val,0.6\n1,train,0.9", {"val/acc": 0.6, "train/acc": 0.9}),
        ("split,acc\nval,0.6\ntrain,0.9", {"val/acc": 0.6, "train/acc": 0.9}),
        (
            "epoch,split,metric,value\n1,val,acc,0.6\n1,train,loss,2",
            {"val/acc": 0.6, "train/loss": 2},
        ),
        ("step,metric,value\n1,acc,0.6\n2,acc,0.7", {"acc": 0.7}),
        (
            "epoch,metric,layer,value\n1,acc,,0.6\n1,rank,0,7\n1,rank,1,5",
            {"acc": 0.6, "rank/layer_0": 7, "rank/layer_1": 5},
        ),
        ("at,step,part,acc\n10:00:01,1,a,0.6\n10:00:02,1,b,0.7", {"a/acc": 0.6, "b/acc": 0.7}),
        ("step,phase,acc\n1,warmup,0.6\n2,decay,0.7", {"acc": 0.7}),
        ("step,loader,acc\n1,id,0.6\n2,id,0.7\n2,ood,0.7", {"id/acc": 0.7, "ood/acc": 0.7}),
        ("step,sample,acc\n1,the the,0.6\n2,the cat,0.7", {"acc": 0.7}),
    ],
)
def test_text_that_tells_the_rows_of_a_step_apart_is_part_of_the_name(text, expected):
    heard = in_files({"log.csv": text})
    assert (finals(heard), heard.remarks) == (expected, [])


@pytest.mark.parametrize(
    ("text", "final", "remark"),
    [
        ("step,loss\n1,0.9\n2,oops", None, "loss is not always a number, as in 'oops'"),
        ("step,loss\n1,0.9\n2,N/A", 0.9, "loss is not always a number"),
        ('{"loss": 0.9}\n{"loss": 0.', None, "cannot be read"),
        ("step,loss\n0.5,0.9", 0.9, "not always a whole number"),
    ],
)
def test_what_is_doubtful_is_named(text, final, remark):
    heard = in_files({"log": text})
    assert finals(heard)["loss"] == final
    assert [remark in said for said in heard.remarks] == [True]


@pytest.mark.parametrize(
    ("text", "doubt", "rules", "expected"),
    [
        ("step,a\n1,9\n1,8", "repeats: last", {"repeats": "last"}, {"a": 8}),
        (
            "step,a\n1,9\n1,8",
            '["order"]',
            {"split_by": ["order"]},
            {"order_1/a": 9, "order_2/a": 8},
        ),
        ("step,a\n1,9\n2,8\n1,7", "then as 7.0 at step 1", {"repeats": "last"}, {"a": 7}),
        ("wd,a\n0.1,9\n1,6", '["wd"]', {"split_by": ["wd"]}, {"wd_0.1/a": 9, "wd_1/a": 6}),
        ("net,a\nbig,9\nsmall,6", '["net"]', {"split_by": ["net"]}, {"big/a": 9, "small/a": 6}),
        ("episode,a\n5,9\n10,6", "step: COLUMN", {"step": "episode"}, {"a": 6}),
        (
            "metric,value,wd\nacc,9,0.5\nacc,6,1",
            '["wd"]',
            {"split_by": ["wd"]},
            {"acc/wd_0.5": 9, "acc/wd_1": 6},
        ),
    ],
)
def test_rows_that_repeat_are_a_doubt_which_the_advice_settles(text, doubt, rules, expected):
    assert [doubt in said for said in in_files({"log": text}).doubts.values()] == [True]
    heard = in_files({"log": text}, **rules)
    assert (finals(heard), heard.doubts) == (expected, {})


@pytest.mark.parametrize(
    ("name", "text", "doubt"),
    [("log", "step,loss\n1,0,9", "more cells than the header"), ("log.pkl", "x", "no .pkl files")],
)
def test_a_file_that_cannot_be_read_is_a_doubt(name, text, doubt):
    assert doubt in in_files({name: text}).doubts["*"]


def test_steps_by_other_names_and_within_epochs():
    assert curves(in_files({"log": "iter,a\n10,1\n20,2"}))["a"] == [(10, 1), (20, 2)]
    heard = in_files({"log": "epoch,step,a\n0,1,1\n0,2,2\n1,1,3\n1,2,4"})
    assert (curves(heard)["a"], heard.doubts) == ([(1, 1), (2, 2), (3, 3), (4, 4)], {})
    sacred = {"val.acc": {"steps": [10, 20], "timestamps": ["t", "t"], "values": [1, 2]}}
    assert curves(in_files({"log": json.dumps(sacred)})) == {"val.acc": [(10, 1), (20, 2)]}


def random_layout(rng):
    """Return files with a % in place of each metric's value."""
    texts = {}
    for name in rng.sample(
        ["train", "val", "a/log", "b/log", "checkpoint-1/s", "checkpoint-2/s"], 3
    ):
        metrics = rng.sample(["acc", "loss", "f1"], rng.randint(1, 2))
        splits = rng.choice([[{}], [{"split": "id"}, {"split": "ood"}], [{"sample": "a b"}]])
        key, count = rng.choice(["step", "epoch", "iter"]), rng.randint(1, 3)
        places = [{key: step, **split} for step in range(count) for split in splits]
        records = [place | dict.fromkeys(metrics, "%") for place in places]
        if rng.random() < 0.3:
            records = [place | {"metric": m, "value": "%"} for place in places for m in metrics]
        lines = [",".join(records[0]), *(",".join(map(str, row.values())) for row in records)]
        as_json = [json.dumps(record).replace('"%"', "%") for record in records]
        texts[f"{name}.txt"] = "\n".join(rng.choice([lines, as_json]))
    return texts


def test_changing_the_values_of_a_log_never_changes_its_names():
    rng = random.Random(0)
    for _ in range(150):
        layout, names = random_layout(rng), set()
        for values in ([1], [0, 1], [0.1, 0.25, 97], [0.5, "NaN"]):
            texts = {
                name: re.sub("%", lambda _: str(rng.choice(values)), text)  # noqa: B023
                for name, text in layout.items()
            }
            lines = [line for text in texts.values() for line in text.splitlines()]
            both = in_files(texts), printed("\n".join(lines))
            names.add(tuple(frozenset(finals(heard)) for heard in both))
        assert len(names) == 1, layout


def test_a_hand_made_nan_is_read():
    assert math.isnan(finals(in_files({"log": '{"loss": 0.9}\n{"loss": nan}\n'}))["loss"])


@pytest.mark.parametrize(
    "text",
    [
        "EPOCH,loss\n5,0.5\n10,0.25\n",
        "A run\nepoch,loss\n-,nats\n5,0.5\n10,0.25\n",
        '// a run\n{"step": 5, "loss": 0.5}\n{"step": 10, "loss": 0.25}\n',
    ],
)
def test_capitals_units_and_comments_hide_no_curve(text):
    assert curves(in_files({"log": text})) == {"loss": [(5, 0.5), (10, 0.25)]}


def test_two_files_that_give_one_metric_are_kept_apart():
    heard = in_files(
        {"logs/train.csv": "epoch,acc,lr\n1,0.9,3", "logs/val.csv": "epoch,acc\n1,0.6"}
    )
    assert finals(heard) == {"train/acc": 0.9, "lr": 3, "val/acc": 0.6}
    heard = in_files({"train.csv": "step,acc\n0,1\n5,2\n9,3", "val.csv": "step,acc\n0,1\n9,3"})
    assert finals(heard) == {"train/acc": 3, "val/acc": 3}


def test_checkpoints_hold_earlier_copies_of_one_history():
    def state(steps):
        history = [{"step": step, "acc": step / 10} for step in range(1, steps + 1)]
        return json.dumps({"global_step": steps, "log_history": history})

    heard = in_files({f"checkpoint-{steps}/state.json": state(steps) for steps in (10, 2, 1)})
    assert (finals(heard), heard.remarks) == ({"acc": 1, "global_step": 10}, [])


def test_a_resumed_attempt_carries_on_in_a_new_file():
    texts = {"version_0/m.csv": "step,acc\n1,1\n2,2", "version_1/m.csv": "step,acc\n2,3\n3,4"}
    heard = in_files(texts, {"version_1/m.csv": 2})
    assert (curves(heard), heard.remarks) == ({"acc": [(1, 1), (2, 3), (3, 4)]}, [])


@pytest.mark.parametrize(
    "text",
    [
        "{'loss': 0.5}",
        """INFO {"loss": "0.500"} done""",
        "{'loss': tensor(0.5000, grad_fn=<AddBackward0>), 'sizes': [1, 2]}",
        "{'loss': np.float64(0.5), 'name': 'x'}",
        "{'loss': array([0.5], dtype=float32)}",
        '{\n  "loss": 0.5\n}',
        "{'bias': (32,), 'kernel': (8, 32)}\n{'loss': 0.5}",
        'config: {"width": 3, "step": 0.5}\n{"loss": 0.5}',
        "{'lr': 0.1, 'epochs': 9}\n{'loss': 0.5}",
        'BertConfig {\n  "hidden_size": 16\n}\n{"loss": 0.5}',
    ],
)
def test_forms_of_a_printed_mapping(text):
    heard = printed(text)
    assert (curves(heard), heard.remarks) == ({"loss": [(1, 0.5)]}, [])


def test_a_report_may_repeat_a_parameter_and_count_in_parts_of_epochs():
    assert finals(printed('{"lr": 0.1, "loss": 2}')) == {"lr": 0.1, "loss": 2}
    heard = printed("\n".join(f"{{'loss': {k}, 'epoch': {k / 2}}}" for k in (1, 2, 3)))
    assert curves(heard)["loss"] == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize(
    ("pattern", "text", "value"),
    [
        ("loss: {number}", "train_loss: 0.05 loss: 0.90\nval/loss: 3", 0.9),
        ("valid | loss {number}", "valid | loss 3.0\ntrain | loss 0.5", 3),
        (" * Acc@1 {number}", " * Acc@1 69.7 Acc@5 89\nEpoch 1 Acc@1 95", 69.7),
        ("acc: *{number}", "acc:5", 5),
        (".*loss {number}", "warm loss 1\ncold loss 2", 2),
        ("size {number}k", "size 1.2k", 1.2),
        ("top {number}", "top 0.7\ntop5 0.9", 0.7),
        ("acc (%): {number}", "acc (%):  9.5", 9.5),
        ("ppl {number}", "ppl 1,234.5", 1234.5),
        ("ppl {number}", "ppl 0,5", 0.5),
        ("ppl {number}, ", "ppl 12, 345 words", 12),
        ("rate={number}", "rate=1.e-05.", 1e-5),
        ("best: {number} so far", "best: 0 so far\nbest: tensor(0.93, device='cpu') so far", 0.93),
        ("{number} points", "x2 points\n-3 points", -3),
        ("loss {number}", "loss 1\nloss info", 1),
        (r"(?:score|result):\s+{number}", "result:   4", 4),
        (r"acc=(\S+)", "acc=91.5%.", 91.5),
    ],
)
def test_patterns(pattern, text, value):
    heard = printed(text, Patterns({"m": pattern}))
    assert (finals(heard), heard.remarks, heard.doubts) == ({"m": value}, [], {})


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("train loss 1\nval loss 2", "as after train, val"),
        ("loss 1\nval loss 2", "as after val"),
        ("final loss 1", "m and other read the same number"),
        ("loss 1; loss 2", "matches more than once"),
        ("loss 1.2k", "reads just 1.2"),
    ],
)
def test_a_doubtful_pattern_is_named(text, remark):
    heard = printed(text, Patterns({"m": "loss {number}", "other": "final loss {number}"}))
    assert remark in heard.doubts["*"]


@pytest.mark.parametrize("pattern", ["loss", "{number} {number}", "(a)(b)", "(a"])
def test_a_pattern_must_mark_one_value(pattern):
    Path("train.py").touch()
    with pytest.raises(InputError, match=r"(pattern|value) of m"):
        plan_of(command="python train.py", metrics={"m": pattern})


def test_tensorboard_in_both_styles_and_in_two_folders():
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter("runs") as writer:
        writer.add_scalar("old", 0.5, 3)
        writer.add_scalar("new", 0.1, 3, new_style=True, double_precision=True)
        writer.add_text("note", "no number")
        writer.add_scalars("acc", {"train": 0.75, "val": 0.25}, 4)
    files = [MadeFile(str(path), path, 1) for path in sorted(Path().rglob("events*"))]
    rules = ReportRules()
    found = curves(merge(TensorBoard(lambda: files, rules, "").logs(has_ended=True), rules))
    both = {"acc_train/acc": [(4, 0.75)], "acc_val/acc": [(4, 0.25)]}
    assert found == {"old": [(3, 0.5)], "new": [(3, 0.1)], **both}


def run(text, code=0, **keys):
    Path("train.py").write_text(text)
    done = gensweep("run", write_sweep(command="python train.py", **keys), "--inline", code=code)
    return done.stdout + done.stderr


def test_sources_are_named_once_and_so_is_their_disagreement():
    text = """print('{"loss": 1, "acc": 0.5}'); open("m.csv", "w").write("loss\\n2")"""
    said = run(text, metrics_file="m.csv", seeds=2)
    assert said.count("Heard from m.csv: loss.\nHeard from printed JSON: acc.") == 1
    assert said.count("m.csv gives loss as 2.0, and printed JSON as 1.0") == 1
    assert load_results("s").runs["loss"].tolist() == [2, 2]


def test_a_sweep_stops_after_a_first_run_that_lacks_its_objective():
    text = """print('{"zzz": 1, "val/accuracy": 1}')"""
    said = run(text, code=1, objective={"val_acc": "max"}, seeds=9)
    assert "did not report val_acc, so the sweep stopped. The nearest names are val/acc" in said
    assert len(stored_runs()) == 1
    assert "Traceback" not in said
    run(text, objective={"val/accuracy": "max"}, seeds=2)


def test_a_scripts_test_metric_is_shown():
    assert "test/accuracy  n" in run("""print('{"test/accuracy": 0.5}')""")


@pytest.mark.parametrize(
    ("reports", "status"),
    [
        ([{"loss": 1, "best_loss": math.inf}, {"loss": 1, "best_loss": 1}], "finished"),
        ([{"loss": 1, "val_loss": math.nan}, {"loss": 1, "val_loss": 1}], "finished"),
        ([{"loss": math.inf}, {"loss": 1}], "finished"),
        ([{"loss": 1}, {"loss": math.inf}], "diverged"),
        ([{"loss": 1, "val_loss": 1}, {"val_loss": math.nan}, {"val_loss": 1}], "diverged"),
    ],
)
def test_a_loss_may_start_as_no_number_but_not_become_one(reports, status):
    Path("train.py").write_text(f"print({chr(10).join(map(json.dumps, reports))!r})")
    run_here(command="python train.py", objective={"loss": "min"})
    assert stored_runs()[0].status == status


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["online", "disabled"])
def test_wandb_is_heard_and_stays_offline(mode):
    text = f"""import torch, wandb
wandb.login(key="a" * 40)
run = wandb.init(mode={mode!r})
assert run.offline or run.disabled
for step in (10, 20):
    run.log({{"train": {{"loss": torch.tensor(step / 10)}}}}, step=step)
    wandb.log({{"acc": step / 40, "picture": wandb.Html("x")}}, step=step)
run.summary["best"] = 7
run.finish()"""
    assert "Heard from wandb: train/loss, acc, best." in run(text)
    assert load_results("s").curve(1, 0).fillna(0).to_dict("list") == {
        "step": [10, 20],
        "train/loss": [1, 2],
        "acc": [0.25, 0.5],
        "best": [0, 7],
    }


@pytest.mark.slow
def test_mlflow_is_heard_and_a_server_that_the_script_names_is_left_alone():
    text = """import mlflow
mlflow.set_tracking_uri("http://127.0.0.1:9")
for value in (3, 2):
    mlflow.log_metric("loss", value)
mlflow.log_metrics({"acc": 0.5}, step=1)"""
    run(text)
    curve = load_results("s").curve(1, 0).fillna(0).to_dict("list")
    assert curve == {"step": [0, 1], "loss": [3, 2], "acc": [0, 0.5]}


@pytest.mark.slow
def test_tensorboard_outside_the_project_from_a_writer_that_is_never_closed(tmp_path_factory):
    text = f"""from torch.utils.tensorboard import SummaryWriter
writer = SummaryWriter({str(tmp_path_factory.mktemp("logs"))!r})
for step in range(3000):
    writer.add_scalar("count", step, step)"""
    run(text)
    assert load_results("s").curve(1, 0)["count"].tolist() == [*range(3000)]
