"""Finding a Python traceback at the end of a script's output."""

import re

_START = re.compile(r"Traceback \(most recent call last\):")
_RANK = re.compile(r"^\[rank\d+\]: ?")
_FRAME = re.compile(r'[ |]+File "([^"]*)"')
_NOT_THE_USERS = re.compile(r"-packages/|/lib/python\d|^<frozen|/trainables/startup/")
_MOST_LINES_AFTER = 10


class LastTraceback:
    """Follows the output. Only a traceback that passes through the user's own code counts."""

    def __init__(self) -> None:
        self.error: str | None = None
        """The last line of the latest one, while few lines have followed it."""
        self.lines_after: list[str] = []
        self._is_inside = self._is_the_users = self._is_ignored = False
        self._previous = ""

    def see(self, line: str) -> None:
        if not (self._is_inside or self.error or "Traceback" in line):
            self._previous = line
            return
        line = _RANK.sub("", line)
        frame = _FRAME.match(line)
        if _START.search(line):
            self._is_inside, self._is_the_users = True, False
            self._is_ignored = "Exception ignored" in self._previous  # as the interpreter ends
        elif self._is_inside and frame:
            self._is_the_users |= not _NOT_THE_USERS.search(frame[1])
        elif self._is_inside and line.strip() and not line.startswith(" "):
            self._is_inside = False
            if self._is_the_users and not self._is_ignored:
                self.error, self.lines_after = line.strip(), []
        elif self.error and not self._is_inside:
            self.lines_after.append(line)
            if len(self.lines_after) > _MOST_LINES_AFTER:
                self.error = None
        self._previous = line
