from pathlib import Path

import numpy as np
import pytest
import torch

from gensweep.data.errors import InputError
from gensweep.data.sequences.grammar import interpret
from gensweep.trainables.seq2seq.config import Seq2SeqConfig
from gensweep.trainables.seq2seq.evaluation import Evaluator, share_right
from gensweep.trainables.seq2seq.models import ARCHITECTURES, base
from gensweep.trainables.seq2seq.models.cpu.products import pack, product, transposed_product
from gensweep.trainables.seq2seq.models.lstm_attention import Encoding, LstmAttention
from gensweep.trainables.seq2seq.models.lstm_stack import LstmStack
from gensweep.trainables.seq2seq.task import Seq2SeqTask
from gensweep.trainables.seq2seq.vocabulary import END, PAD, UNKNOWN
from gensweep.trainables.task import Missing


def build(preset="tiny", **values):
    return Seq2SeqTask(Seq2SeqConfig.build(preset, **values), 0)


@pytest.mark.parametrize(
    ("output", "exact", "syntax"),
    [
        ([5, 7, END, 9], 1, 1),
        ([5, 8, END], 0, 1),  # another primitive
        ([6, 7, END], 0, 0),  # another turn
        ([5, 7, 5, 7], 0, 0),  # never ends
        ([5, 7], 0, 0),
    ],
)
def test_matches(output, exact, syntax):
    target = np.array([[5, 7, END, PAD]])
    assert share_right(np.array([output]), target) == exact
    assert share_right(np.array([output]), target, [7, 8]) == syntax


def test_an_unseen_action_is_never_right():
    assert share_right(np.array([[UNKNOWN, END]]), np.array([[UNKNOWN, END]])) == 0


class HandMade(LstmAttention):
    """Its state is a bag of words, and it interprets what the bag holds.

    With `bound`, the primitive is kept only in the outputs, where surgery does not reach.
    """

    def __init__(self, task, bound):
        super().__init__(task.config, task.corpus)
        self.corpus, self.bound = task.corpus, bound

    def encode(self, source, state):
        bag = torch.nn.functional.one_hot(torch.from_numpy(source), len(self.corpus.commands))
        bag = bag[:, :, 4:].sum(1).float()
        return Encoding(bag, (bag, bag))

    def decode(self, encoding, length):
        lines = []
        for bag in encoding.outputs if self.bound else encoding.state[0]:
            words = [
                word
                for word, n in zip(self.corpus.commands.words[4:], bag, strict=True)
                for _ in range(int(n))
            ]
            words.sort(key=lambda word: ("_" not in word, word in ("left", "right")))
            lines.append(interpret(tuple(words)))
        return torch.from_numpy(self.corpus.actions.encode(lines))


def test_metrics_of_a_model_made_by_hand():
    task, rng = build(primitives=5), np.random.default_rng(0)
    additive = Evaluator(HandMade(task, bound=False), task.corpus)
    assert additive.accuracy("ood", task.corpus.data.splits["ood"])["ood/accuracy"] == 1
    assert additive.surgery(rng) == 1
    assert Evaluator(HandMade(task, bound=True), task.corpus).surgery(rng) == 0
    # A bag cannot tell `left right` from `right left`.
    assert additive.compounds() == {
        "ood/compound_same_accuracy": 1,
        "ood/compound_mixed_accuracy": 0.5,
    }
    scores = additive.parallelism(rng)
    assert scores["geometry/p_score_modifier"] == pytest.approx(1)
    assert scores["geometry/p_score_modifier_shuffled"] == pytest.approx(0, abs=0.06)


@pytest.mark.parametrize(
    "values", [{"primitives": 20}, {"split": "add_jump", "train_size": 300, "batch_size": 3}]
)
@pytest.mark.parametrize("architecture", [a for a in ARCHITECTURES if a != "transformer"])
def test_the_kernels_equal_the_plain_path(architecture, values, monkeypatch):
    task, results = build(architecture=architecture, dropout=0, **values), []
    task.train(10)
    for takes_kernels in (True, False):
        monkeypatch.setattr(base, "takes_kernels", lambda _, answer=takes_kernels: answer)
        task.model.zero_grad()
        torch.manual_seed(0)
        (loss,) = task.losses(np.random.default_rng(1))
        loss.backward()
        results.append([loss.detach(), *(weight.grad for weight in task.model.parameters())])
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 1), (13, 5, 64), (71, 200, 131)])
def test_products_equal_numpys_at_every_size_of_tile(shape):
    rng = np.random.default_rng(0)
    left, right = rng.random(shape[:2], np.float32), rng.random(shape[1:], np.float32)
    expected = pytest.approx(left @ right, rel=1e-5)
    assert product(left, pack(np.asfortranarray(right)), shape[2]) == expected
    assert transposed_product(left.T.copy(), right) == expected


def test_the_kernels_gradient_holds_under_dropout():
    task = build(primitives=3, dropout=0.3, teacher_forcing=1)

    def loss():
        torch.manual_seed(0)
        return next(task.losses(np.random.default_rng(0)))

    start, table = loss(), task.model.actions.weight
    start.backward()
    table.data += 0.01 * table.grad / table.grad.norm()
    assert (loss() - start).item() / 0.01 == pytest.approx(table.grad.norm().item(), rel=0.03)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_learns_and_ignores_its_neighbours_padding(architecture):
    task = build(architecture=architecture, primitives=3, steps=100, hidden_size=32, lr=0.01)
    first = task.train(10)["train/loss"]
    task.train(80)
    assert task.train(10)["train/loss"] < 0.6 * first
    short, long = ("walk_0", "left"), ("walk_1", "around", "right")
    states = []
    for commands in ([short], [short, long]):
        with task.measuring("test"):
            states.append(task.model.represent(task.corpus.commands.encode(commands))[0])
    torch.testing.assert_close(*states, atol=1e-5, rtol=1e-4)
    is_lstm = architecture == "lstm_attention"
    assert isinstance(task.geometry()["geometry/surgery_accuracy"], Missing) != is_lstm


def test_an_episode_is_consistent_and_never_true():
    task = build(architecture="meta_seq2seq", primitives=30)
    corpus = task.corpus
    for seed in range(20):
        episode = task.model.episode(
            corpus.train.take(slice(0, 200, 10)), np.random.default_rng(seed)
        )
        lines = [
            (corpus.commands.decode(s), corpus.actions.decode(t))
            for s, t in zip(episode.source, episode.target, strict=True)
        ]
        meanings = {command[0]: actions[0] for command, actions in lines[:8]}
        assert (len(lines), len(set(meanings.values()))) == (40, 8)
        for command, actions in lines:
            true = corpus.data.lexicon[command[0]]
            assert meanings[command[0]] != true
            assert actions == tuple(
                meanings[command[0]] if a == true else a for a in interpret(command)
            )


def test_the_paper_preset_makes_25_passes():
    assert build("paper", primitives=3).steps == 25 * 29


def test_own_files_with_unseen_words():
    Path("train.csv").write_text("input,output\na,A\nb,B\na twice,A A\n")
    Path("ood.tsv").write_text("b twice\tB B\nc twice now\tC C\n")
    task = build(train_file="train.csv", ood_file="ood.tsv")
    task.train(20)
    metrics = {**task.evaluate(True), **task.geometry(), **task.audit()}
    assert metrics["ood/accuracy"] <= 0.5
    assert (metrics["data/unseen_words"], metrics["data/lines_with_unseen_words"]) == (3, 1)
    for name in ("test/accuracy", "geometry/p_score_modifier", "ood/compound_same_accuracy"):
        assert metrics[name].reason
    assert b"c twice now" in task.samples()["samples.txt"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"train_file": "a", "primitives": 5}, "primitives: 5 has no effect with train_file"),
        ({"ood_file": "a"}, "no effect without train_file"),
        ({"train_size": 500}, "no effect with split=modifiers"),
        ({"split": "addjump"}, "'add_jump'"),
        ({"architecture": "transformer", "hidden_size": 50}, "no multiple"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(InputError, match=message):
        Seq2SeqConfig.build(**values)


def test_a_stack_of_lstms_equals_torchs_and_shares_its_weights_names():
    theirs, ours = torch.nn.LSTM(3, 5, 2, batch_first=True), LstmStack(3, 5, 2, 0.5).eval()
    ours.load_state_dict(theirs.state_dict())
    assert list(ours.state_dict()) == list(theirs.state_dict())
    x, state = torch.randn(4, 6, 3), tuple(torch.randn(2, 2, 4, 5))
    torch.testing.assert_close(ours(x, state), theirs(x, state))
    assert not torch.equal(ours.train()(x)[0], ours(x)[0])


@pytest.mark.gpu
def test_on_a_card_small_gradients_survive_a_stack_of_lstms():
    stack, x = LstmStack(8, 8, 2, 0.5).cuda(), torch.randn(4, 6, 8, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        output = stack(x)[0]
    (1e-9 * output.float().sum()).backward()  # fp16 has nothing below 6e-8
    assert all(weight.grad.any() for weight in stack.parameters())


@pytest.mark.slow
@pytest.mark.parametrize(
    "values",
    [
        {"architecture": "lstm_content", "layers": 2},
        {"architecture": "transformer", "positions": "relative", "scaled_embeddings": True},
    ],
)
def test_a_model_for_real_data_learns_and_is_blind_to_padding(values):
    task = build(primitives=3, hidden_size=32, dropout=0.0, lr=5e-3, batch_size=16, **values)
    task.train(200)
    assert task.evaluate(True)["id/accuracy"] > 0.9
    lines = task.corpus.data.splits["train"]
    with task.measuring("test"):
        assert task.evaluator.answers(lines) == [task.evaluator.answers([x])[0] for x in lines]


@pytest.mark.parametrize("fixed", [True, False])
def test_fixed_action_vectors_stay_as_they_began_while_the_rest_learns(fixed):
    values = {"hidden_size": 32, "dropout": 0.0, "lr": 1e-2, "batch_size": 16, "layers": 1}
    task = build(primitives=3, architecture="lstm_content", fixed_action_vectors=fixed, **values)
    before = {name: tensor.clone() for name, tensor in task.weights().items()}
    task.train(200)
    unchanged = {name for name, tensor in task.weights().items() if tensor.equal(before[name])}
    assert unchanged == ({"actions.weight", "head.weight", "head.bias"} if fixed else set())
    assert task.evaluate(True)["id/accuracy"] > 0.9


def test_benchmark_sizes_its_training_to_the_data_and_shows_one_word_lines_alike():
    lines = [f"w{n % 90} w{n // 90}\tW{n % 90}" for n in range(8100)]
    singles = [f"w{n}\tW{n}" for n in range(89)]
    Path("t.tsv").write_text("\n".join([*lines, *singles, "jump\tJUMP"]))
    task = build("benchmark", train_file="t.tsv")
    assert np.bincount(task._epoch).tolist() == [1] * 8100 + [10] * 90
    assert task.steps == pytest.approx(25 * 9000 / 64, abs=1)
    assert build("benchmark", primitives=3).steps == 2000
    official = build("benchmark", split="add_jump")
    assert official._epoch.tolist() == list(range(14_670))
