"""YAML 1.2, in which `1e-4` is a number, `no` is a word, and a repeated key is an error."""

import re
import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scanner import Scanner
from ruamel.yaml.tag import Tag

from gensweep.data.errors import InputError
from gensweep.search.definition.ranges import MAX_DEPTH

MAX_CHARACTERS = 1_000_000
_MAX_VALUES, _MAX_TEXT = 200_000, 10 * MAX_CHARACTERS  # once aliases are expanded

_TAG = "tag:yaml.org,2002:"
_WHOLE = re.compile(r"[-+]?\d++(_\d++)*+")
_OLD_BOOLEAN = re.compile("[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF")
_DECIMAL = re.compile(r"[-+]?(\d++(_\d++)*+\.?\d*+|\.\d++)([eE][-+]?\d++)?")


class _DecimalsOnly(VersionedResolver):
    """Takes only decimals for numbers. A date, `0x1F` or `.inf` is text, as sweep files have it."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        is_plain = kind is ScalarNode and implicit[0]
        if not is_plain or str(tag).removeprefix(_TAG) in ("bool", "null", "merge"):
            return tag
        name = "int" if _WHOLE.fullmatch(value) else "float" if _DECIMAL.fullmatch(value) else "str"
        return Tag(suffix=_TAG + name)

    @property
    def processing_version(self) -> tuple[int, int]:
        return 1, 2  # even under a `%YAML 1.1` line


class _KeysWithoutValues(Scanner):
    """Reads `{seq2seq:, multimodal:}` as YAML 1.2 says. The library keeps the colon in the key."""

    def fetch_plain(self) -> None:
        super().fetch_plain()
        token = self.tokens[-1]
        if self.flow_level and token.value.endswith(":") and self.reader.peek() in ",]}":
            token.value = token.value[:-1].rstrip()
            self.reader.pointer -= 1  # the colon is read again, as a token of its own
            self.fetch_value()


class _AsPyYaml(_DecimalsOnly):
    """YAML 1.1 as PyYAML reads it, where `yes` and `off` are booleans, but `y` and `n` are not."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode and implicit[0] and _OLD_BOOLEAN.fullmatch(value):
            return Tag(suffix=_TAG + "bool")
        return super().resolve(kind, value, implicit)


def parse(text: str, where: str, *, as_wandb: bool = False) -> Any:
    """Return a text's value. W&B reads YAML 1.1, and lets the last of a repeated key count."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{where} is longer than {MAX_CHARACTERS:,} characters. Use ranges, not long lists."
        )
    # Pasted text brings no-break spaces, and editors leave tabs at the ends of lines.
    text = "\n".join(line.rstrip(" \t") for line in text.replace("\xa0", " ").split("\n"))
    reader = YAML(typ="safe", pure=True)
    reader.Resolver, reader.Scanner = _AsPyYaml if as_wandb else _DecimalsOnly, _KeysWithoutValues
    try:
        with warnings.catch_warnings(action="ignore"):
            if (root := reader.compose(text)) is None:
                return None
            _check_size(root, drop_repeats=as_wandb)
            return reader.constructor.construct_document(root)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: {_explain(error)}") from None
    except RecursionError:
        raise InputError(f"{where} is nested more than {MAX_DEPTH} deep. Flatten it.") from None
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{where} cannot be read as YAML: {reason}.") from None


def _explain(error: MarkedYAMLError) -> str:
    problem = str(error.problem)
    if isinstance(error, DuplicateKeyError) and (key := re.search('key "(.*?)"', problem)):
        return f"{key[1]} is given twice. Keep one."
    return f"{problem}. " + ("Use spaces, not tabs." if "'\\t'" in problem else "Mend it there.")


def _check_size(root: Node, *, drop_repeats: bool) -> None:
    """Before any value is built, since a few aliases can stand for gigabytes."""
    values = characters = 0
    pending = [(root, 1)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(node, MappingNode):
            if drop_repeats:
                node.value = list({str(key.value): (key, v) for key, v in node.value}.values())
            characters += sum(len(key.value) for key, _ in node.value)
            pending += [(value, depth + 1) for _, value in node.value]
        elif isinstance(node, ScalarNode):
            characters += len(node.value)
        else:
            pending += [(item, depth + 1) for item in node.value]
        values += 1
        if values > _MAX_VALUES or characters > _MAX_TEXT:
            raise ValueError(
                f"with its aliases written out it holds more than {_MAX_VALUES:,} values or "
                f"{_MAX_TEXT:,} characters. Use fewer"
            )
