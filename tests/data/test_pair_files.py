import unicodedata
from pathlib import Path

import pytest

from gensweep.data.errors import InputError
from gensweep.data.sequences.files import read_pairs
from support import plan_of, run_here

EXPECTED = [(("café", "twice"), ("É", "É")), (("jump",), ("f", "(", "x", ",", "y", ")"))]
SCAN = "IN: café twice OUT: É É\nIN: jump OUT: f ( x , y )\n"
FORMS = {
    "scan": SCAN,
    "scan, loosely": "\n  IN:  café   twice\tOUT:É É \n\n\nIN: jump OUT: f ( x , y )",
    "decomposed accents": unicodedata.normalize("NFD", SCAN),
    "tabs": "café twice\tÉ É\njump\tf ( x , y )\n",
    "cogs": "café twice\tÉ É\tin_distribution\njump\tf ( x , y )\tprimitive\n",
    "tabs, quoted": '"input"\t"output"\n"café twice"\t"É É"\n"jump"\t"f ( x , y )"\n',
    "commas": 'café twice,É É\njump,"f ( x , y )"\n',
    "commas, spaced": 'Command , Actions\n café twice , É É\n,\n"jump" , "f ( x , y )" \n',
    "columns by name": 'id,target,source\n1,É É,café twice\n2,"f ( x , y )",jump\n',
    "from column B": ',café twice,É É\n,jump,"f ( x , y )"\n',
    "semicolons": "sep=;\ninput;output\ncafé twice;É É\njump;f ( x , y )\n",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")]
)
def test_every_form_reads_alike(form, encoding, newline):
    Path("pairs").write_text(FORMS[form], encoding, newline=newline)
    assert read_pairs(Path("pairs")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"IN: a OUT: A\n\nIN: b B\n", "pairs, line 3: 'IN: b B' is not of the form"),
        (b"IN: a OUT: A\nIN: b OUT:\n", "line 2: the actions have 0 words"),
        (b"a\tA\nb\tB\nc\n", "line 3: 'c' is no pair"),
        (b"a,A\nb,f ( x , y )\n", "line 2: 3 cells"),
        (b'a,A\nb,"B\n', "line 2: .*quote"),
        (b"a,A\ncaf\xe9,B\n", "line 2: not UTF-8"),
        (b"\n\n", "holds no pairs"),
        (b"a\t" + b"A " * 1001, "line 1: the actions have 1001 words"),
    ],
)
def test_a_bad_line_is_named(content, message):
    Path("pairs").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_pairs(Path("pairs"))


AMBIGUOUS = {
    "id\tutterance\tprogram\tlabel\nq1\tblick twice\tRED RED\tlexical\n": ("utterance", "program"),
    "q1\tblick twice\tRED RED\nq2\tfep\tBLUE\n": (2, 3),
    "lexical,blick twice,RED RED\nstructural,fep,BLUE\n": (2, 3),
    "english,french\nblick twice,RED RED\nfep,BLUE\n": ("English", "french"),
    "input,gold\nblick twice,RED RED\n": (1, "gold"),
    "text,question,output\nsome words,blick twice,RED RED\n": (2, 3),
}


@pytest.mark.parametrize(("text", "columns"), AMBIGUOUS.items())
def test_unclear_columns_are_listed_until_they_are_named(text, columns):
    Path("pairs").write_text(text)
    with pytest.raises(InputError, match=r"1: '\w+', 2: '[\w ]+'.* Set input_column"):
        read_pairs(Path("pairs"))
    assert read_pairs(Path("pairs"), columns)[0] == (("blick", "twice"), ("RED", "RED"))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (("input", "outptu"), "Did you mean 'output'"),
        ((1, 3), "no column 3"),
        ((1, "input"), "one column"),
    ],
)
def test_a_column_that_is_not_there_is_named(columns, message):
    Path("pairs").write_text("input,output\na,A\n")
    with pytest.raises(InputError, match=message):
        read_pairs(Path("pairs"), columns)


def test_a_long_run_of_spaces_is_read():
    Path("pairs").write_text(f"IN: a{' ' * 200_000}b OUT: A\n")
    assert read_pairs(Path("pairs")) == [(("a", "b"), ("A",))]


TWO = [(("a", "b"), ("A", "B")), (("c,", '"d"'), ("C",))]


@pytest.mark.parametrize(
    "text",
    [
        '{"commands": "a b", "actions": "A B"}\n{"actions": "C", "commands": "c, \\"d\\""}',
        '\ufeff{"id": 1, "src": ["a", "b"], "tgt": "A B"}\r\n\r\n'
        '{"src": "c, \\"d\\"", "tgt": ["C"]}\r\n',
    ],
)
def test_json_lines(text):
    Path("p.jsonl").write_text(text, newline="")
    assert read_pairs(Path("p.jsonl")) == TWO


def test_json_lines_that_need_a_word_from_the_user():
    Path("p.jsonl").write_text('{"de": "a", "en": "A"}\n{"de": "b"}\n')
    with pytest.raises(InputError, match="Set input_column"):
        read_pairs(Path("p.jsonl"))
    with pytest.raises(InputError, match="line 2: the actions have 0 words"):
        read_pairs(Path("p.jsonl"), ("de", "en"))


def test_parallel_files_are_both_part_of_a_config():
    Path("t.src").write_text('a b\n\nc, "d"\n')
    with pytest.raises(InputError, match="Name both files"):
        plan_of(task="seq2seq", fixed={"train_file": "t.src"})
    Path("t.tgt").write_text("A B\r\n\r\nC", newline="")
    assert read_pairs((Path("t.src"), Path("t.tgt"))) == TWO
    (first,) = plan_of(task="seq2seq", fixed={"train_file": "t.src"}).design.cells
    (same,) = plan_of(task="seq2seq", fixed={"train_file": ["t.src", "t.tgt"]}).design.cells
    assert first.params["train_file"] == same.params["train_file"]
    for text, message in (("A B\nC\n", "has 3 lines and .* has 2"), ("A B\nC\nD", "line 2")):
        Path("t.tgt").write_text(text)
        with pytest.raises(InputError, match=message):
            plan_of(task="seq2seq", fixed={"train_file": "t.src"})


def test_each_case_has_its_accuracy():
    Path("train.tsv").write_text("a\tA\tin_distribution\nb b\tB B\tin_distribution\n")
    Path("gen.tsv").write_text("b b\tB B\tseen\na\tZ\tnew\na\tA\thalf\nb b\tZ\thalf\n")
    fixed = {"train_file": "train.tsv", "ood_file": "gen.tsv", "steps": 100, "lr": 0.02}
    result, _ = run_here(
        task="seq2seq", preset="tiny", fixed=fixed, objective={"ood/half/accuracy": "max"}
    )
    assert [result.best[f"ood/{case}/accuracy"] for case in ("seen", "new", "half")] == [1, 0, 0.5]
    table = result.predictions(1, 0)
    assert table.groupby("case")["correct"].mean().to_dict() == {"seen": 1, "new": 0, "half": 0.5}


def test_an_episode_of_mlc_is_not_advised_into_training():
    Path("episode.txt").write_text("*SUPPORT*\nIN: zup OUT: A\n\n*QUERY*\nIN: wif OUT: B\n")
    with pytest.raises(InputError, match=r"\*QUERY\* as the `ood_file`"):
        read_pairs(Path("episode.txt"))
