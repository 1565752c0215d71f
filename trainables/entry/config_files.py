"""The config file that a run gets: its parameters alone, or the user's base file with them."""

import io
import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from gensweep.data.errors import InputError, last_line, suggest


def nested(values: Mapping[str, Any], path_of: Callable[[str], list[str]]) -> dict[str, Any]:
    """Return each value at its path. One with a longer path replaces a key of a mapping."""
    tree: dict[str, Any] = {path_of(name)[0]: {} for name in values}
    for name in sorted(values, key=lambda name: len(path_of(name))):
        *above, last = path_of(name)
        branch = tree
        for part in above:
            branch = branch.setdefault(part, {})
            if not isinstance(branch, dict):
                raise InputError(
                    f"command: {name} sets a key inside {part}, which is {branch!r} and no "
                    "mapping. Rename one of them."
                )
        branch[last] = deepcopy(values[name])
    return tree


def config_text(file_name: str, values: Mapping[str, Any], base: tuple[str, str] | None) -> str:
    """Return the text of a run's config file. `base` is the name and the text of the user's."""
    if base is None:
        if file_name.endswith(".json"):
            return json.dumps(values)
        return yaml_text(nested(values, lambda name: name.split(".")))
    if file_name.endswith(".json"):
        return _json_with(*base, values)
    return _yaml_with(*base, values)


def yaml_text(values: Any) -> str:
    """Return YAML that version 1.1 reads as 1.2 does. There `1e-05` is text, and `no` is false."""
    from ruamel.yaml import YAML

    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.version, writer.default_flow_style = (1, 1), False
    writer.dump(json.loads(json.dumps(values)), text)
    return text.getvalue()


def _json_with(base: str, text: str, values: Mapping[str, Any]) -> str:
    try:
        tree = json.loads(text)
    except ValueError as error:
        raise InputError(f"command: {base} is no JSON: {error}.") from None
    for name, value in values.items():
        branch, (*above, last) = tree, _path_in(tree, name)
        for part in above:
            branch = branch[_key(base, name, part, branch if isinstance(branch, dict) else {})]
        branch[_key(base, name, last, branch if isinstance(branch, dict) else {})] = value
    return json.dumps(tree, indent=2)


def _yaml_with(base: str, text: str, values: Mapping[str, Any]) -> str:
    """Only nodes are replaced, so every other value keeps its spelling, its tag and its anchor."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.nodes import MappingNode

    def entries(node: Any) -> dict[str, Any]:
        pairs = node.value if isinstance(node, MappingNode) else []
        return {str(key.value): value for key, value in pairs}

    try:
        tree = YAML(typ="safe", pure=True).compose(text)
    except YAMLError as error:
        raise InputError(f"command: {base} is no YAML: {last_line(str(error)).strip()}") from None
    for name, value in values.items():
        node = tree
        for part in _path_in(entries(tree), name):
            node = entries(node)[_key(base, name, part, entries(node))]
        new = YAML(typ="safe", pure=True).compose(yaml_text(value))
        new.anchor = node.anchor
        _replace(tree, node, new)  # its aliases follow, as they would if it were edited by hand
    written = io.StringIO()
    YAML(typ="safe", pure=True).serialize(tree, written)
    return written.getvalue()


def _replace(node: Any, old: Any, new: Any) -> Any:
    """Return a YAML node, or a pair of them, with `new` wherever it had `old`."""
    if node is old:
        return new
    if isinstance(node, tuple):
        return tuple(_replace(part, old, new) for part in node)
    if isinstance(node.value, list):
        node.value = [_replace(part, old, new) for part in node.value]
    return node


def _path_in(top: Any, name: str) -> list[str]:
    return [name] if isinstance(top, dict) and name in top else name.split(".")


def _key(base: str, name: str, part: str, keys: Mapping[str, Any]) -> str:
    if part not in keys:
        fix = "Correct the name, or add the key to that file."
        if name == "seed":
            fix = 'For another key, remove `+seed` and write `fixed: {KEY: "{seed}"}`.'
        raise InputError(f"command: {base} has no key {name}. {suggest(part, keys)} {fix}")
    return part
