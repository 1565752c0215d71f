"""Whether a script's parser ended with the parameters that the run was given."""

import difflib
import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gensweep.data.errors import first_few
from gensweep.trainables.run.failures import UntrustedRunError
from gensweep.trainables.startup.defaults import UNKNOWN
from gensweep.trainables.startup.parsers import EVERYTHING
from gensweep.trainables.startup.respelling import Sent

PARSED_FILE = ".parsed.jsonl"


def read_notes(path: Path) -> list[tuple[str, str, Any]]:
    """Return what the start-up hook has noted; see `startup/parsers.py`."""
    notes = []
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):  # it is still being written
            event, name, detail = json.loads(line)
            notes.append((event, name, detail))
    return notes


class Arrival:
    """Follows one attempt's notes. Its checks raise UntrustedRunError, with the line to add."""

    def __init__(
        self, folder: Path, script: str, sent: Sequence[Sent], unchecked: Collection[str]
    ) -> None:
        self.path = folder / PARSED_FILE
        self.path.write_bytes(b"")
        self._script, self._size = script, 0
        self._sent = {one.name: one for one in sent}
        self._unchecked = unchecked
        self._events = defaultdict[str, dict[str, Any]](dict)  # by event, then by parameter
        self.defaults: dict[str, Any] = {}

    def unseen(self, params: Mapping[str, Any]) -> list[str]:
        """Return the parameters that no parser was seen to take."""
        arrived = self._events["arrived"]
        return [n for n in params if n not in arrived and n.partition(".")[0] not in arrived]

    def check_so_far(self) -> None:
        """Stop for what no later parser could put right."""
        self._catch_up()
        for name, (option, parsed) in self._found("differs"):
            raise UntrustedRunError(self._difference(name, option, parsed))
        for name, longer in self._found("abbreviation"):
            raise UntrustedRunError(
                f"{self._script} has no option {self._sent[name].option}, and argparse takes that "
                f"as short for {' or '.join(longer)}. Write the whole name of the option that you "
                f"mean. {self._choices(name)}".strip()
            )

    def check_ending(self, *, has_failed: bool) -> None:
        """A script that has failed may not have come to the parser that takes a parameter."""
        self.check_so_far()
        arrived, used = self._events["arrived"], self._events["used"]
        for name, _ in self._found("rejected") if has_failed else ():
            raise UntrustedRunError(self._unknown(name, "refuses"))
        if has_failed:
            return
        for name, _ in self._found("left over"):
            if not (name in arrived or name in used or EVERYTHING in used):
                raise UntrustedRunError(
                    f"{self._unknown(name, 'ignores')} If it reads the option in another way, add "
                    f"`unchecked: [{name}]`."
                )
        for name, (option, parsed) in self._found("missing"):
            is_a_launchers = len(str(self._sent[name].option)) == 2  # as in `python -m {model}`
            if name not in arrived and not is_a_launchers:
                raise UntrustedRunError(
                    f"{name} is {self._shown(name)} in the sweep, but it never reached the script, "
                    f'whose {option} ended as {parsed}. Have {self._script} pass it on, as "$@" '
                    f"does. If that option is another one, add `unchecked: [{name}]`."
                )

    def _catch_up(self) -> None:
        size = self.path.stat().st_size
        if size == self._size:
            return
        self._size = size
        for event, name, detail in read_notes(self.path):
            self._events[event][name] = detail
            for option, default in detail.items() if event == "defaults" else ():
                is_at_odds = self.defaults.setdefault(option, default) != default  # two parsers
                if is_at_odds:
                    self.defaults[option] = UNKNOWN

    def _found(self, event: str) -> list[tuple[str, Any]]:
        return [pair for pair in self._events[event].items() if pair[0] not in self._unchecked]

    def _shown(self, name: str) -> str:
        return json.dumps(self._sent[name].value, ensure_ascii=False)

    def _difference(self, name: str, option: str, parsed: str) -> str:
        value = self._sent[name].value
        fix = "Give a value that the option can take, or remove what overrides it in the command."
        if value is None:
            fix = f"Null leaves the option out, which gives that default. Write {parsed} instead."
        elif isinstance(value, bool) and parsed.startswith("'"):
            fix = (
                "The option takes any text, and Python counts 'False' as true. If the script "
                f'compares the text, write it in quotes, as in `{name}: ["True", "False"]`.'
            )
        elif isinstance(value, bool):
            fix = "The script has no way to be told that. Remove the value, or give it an option."
        return (
            f"{name} is {self._shown(name)} in the sweep, but the script's parser ended with "
            f"{parsed} for {option}. {fix} If that is what you mean, add `unchecked: [{name}]`."
        )

    def _unknown(self, name: str, verb: str) -> str:
        option = self._sent[name].option
        return f"{self._script} has no option {option}, and {verb} it. {self._choices(name)}"

    def _choices(self, name: str) -> str:
        known = self._events["rejected"].get(name) or self._events["left over"].get(name)
        options = [o for o in known or self._events["known"].get("", ()) if o.strip("-")]
        if name in (known or ()):
            return f"It is a positional argument, so put {{{name}}} into the command."
        names = [option.lstrip("-") for option in options]
        close = difflib.get_close_matches(name, names, 1, 0.7)
        if close:
            return f"Did you mean {close[0]}?"
        return f"Its options are {first_few(names, 12)}." if names else "It has no options."
