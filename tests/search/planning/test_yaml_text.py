import pytest

from gensweep.search import InputError, Sweep
from gensweep.search.planning.files.yaml_text import parse
from support import toy

NUMBERS = {"1e-4": 1e-4, "010": 10, "-08": -8, "1_000": 1000, ".5e3": 500.0, "+3.": 3.0, "1E3": 1e3}
WORDS = [
    "no",
    "on",
    "y",
    "0x1F",
    "0o7",
    "0b1",
    ".inf",
    ".nan",
    "2024-01-31",
    "1:30",
    "1_",
    "=",
    "-.",
]


@pytest.mark.parametrize("heading", ["", "%YAML 1.1\n---\n"])
def test_each_scalar_means_what_it_has_always_meant(heading):
    meanings = {**NUMBERS, **{word: word for word in WORDS}, "True": True, "~": None, "'1'": "1"}
    for text, value in meanings.items():
        found = parse(f"{heading}a: {text}", "s")["a"]
        assert (found, type(found)) == (value, type(value))


def test_keys_without_values_in_braces():
    assert parse("{a:, b: [c:], d:e, f:}", "s") == {
        "a": None,
        "b": [{"c": None}],
        "d:e": None,
        "f": None,
    }


def test_anchors_and_merges():
    assert parse("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "s")["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 280 + "]" * 280, "nested more than 100 deep"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested more than 100 deep"),
        ("a: &a [*a]", "nested more than 100 deep"),
        (f"a: &a {'x' * 500_000}\nb: [{'*a,' * 20_000}]", "aliases written out"),
        (
            "a0: &a0 {x: 1}\n"
            + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)),
            "aliases written out",
        ),
        ("a: !!python/object/apply:os.getcwd []", "line 1"),
    ],
    ids=["deep", "deeper", "endless", "long aliases", "doubling merges", "code"],
)
def test_what_would_cost_too_much_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse(text, "s")


def test_a_long_run_of_spaces_is_read():
    assert parse(f"a:{' ' * 200_000}1", "s") == {"a": 1}


def test_the_api_refuses_the_same():
    deep = []
    for _ in range(280):
        deep = [deep]
    with pytest.raises(InputError, match=r"fixed\.x: .* nested"):
        Sweep(name="s", task=toy("bowl"), fixed={"x": deep})
    with pytest.raises(InputError, match="in the form"):
        Sweep(name="s", task=toy("bowl"), constraints=[f"a{' ' * 200_000}b"])
