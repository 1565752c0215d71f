"""YAML as people write it: `1e-4` is a number, `no` is a word, and a repeated key is an error."""

import re
from typing import Any

import yaml

from gensweep.data.errors import InputError

MAX_CHARACTERS = 1_000_000
_MAX_VALUES = 200_000  # after aliases are expanded
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """With YAML 1.2's scalars, where PyYAML has those of 1.1."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag in (f"{_TAG}null", f"{_TAG}merge")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _name, _pattern, _firsts in (
    ("bool", r"true|True|TRUE|false|False|FALSE", "tTfF"),
    ("int", r"[-+]?\d+(_\d+)*", "-+0123456789"),
    ("float", r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?", "-+.0123456789"),
):
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"^(?:{_pattern})$"), list(_firsts))
_Loader.add_constructor(f"{_TAG}int", lambda _, node: int(node.value))  # 010 is ten, not octal


def parse(text: str, where: str) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{where} is longer than {MAX_CHARACTERS:,} characters. Use ranges, not long lists."
        )
    # Pasted text brings no-break spaces, and editors leave tabs at the ends of lines.
    text = re.sub(r"[ \t]+$", "", text.replace("\xa0", " "), flags=re.MULTILINE)
    try:
        value = yaml.load(text, _Loader)
        _count(value, _MAX_VALUES)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "Use spaces, not tabs." if "'\\t'" in str(error.problem) else "Mend the YAML there."
        raise InputError(f"{where}{line}: {error.problem}. {fix}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{where} cannot be read as YAML: {str(error).splitlines()[0]}.") from None
    return value


def _count(value: Any, room: int) -> int:
    if room < 0:
        raise ValueError(f"it holds more than {_MAX_VALUES:,} values")
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    for item in items:
        room = _count(item, room)
    return room - 1
