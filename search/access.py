"""Who may read the live page and MLflow. Every user of a machine can reach its loopback ports."""

import hmac
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from werkzeug.http import dump_cookie, parse_cookie

from gensweep.data.files import write_atomically

REFUSAL = "This server answers only to the token in the link that gensweep printed. Open that link."
TOKEN_VARIABLE = "GENSWEEP_UI_TOKEN"  # tells MLflow's server its token
_COOKIE_SECONDS = 30 * 24 * 3600


def new_token() -> str:
    return secrets.token_hex(24)


@dataclass(frozen=True)
class Gate:
    """Admits a request that has the token, or the cookie that a browser was given for it.

    The token is new at each start. The cookie is the user's own and outlasts a start, so that a
    bookmark goes on working. Headers are given by their names in lower case.
    """

    token: str
    cookie: str

    @classmethod
    def of(cls, token: str) -> "Gate":
        settings = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        path = Path(settings, "gensweep", "cookie")
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                write_atomically(path, new_token().encode())
            return cls(token, path.read_text())
        except OSError:  # without a home folder, a bookmark lasts as long as this server
            return cls(token, new_token())

    def admits(self, query: str, headers: Mapping[str, str]) -> bool:
        if self._has_token(query, headers):
            return True
        # A browser also sends the cookie for a page that another user serves on another port.
        if "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host"):
            return False
        cookies = parse_cookie(headers.get("cookie", ""))
        return _is_same(cookies.get(_cookie_name(headers), ""), self.cookie)

    def cookie_to_set(self, query: str, headers: Mapping[str, str]) -> str | None:
        """Return the `Set-Cookie` header for a request that has the token."""
        if not self._has_token(query, headers):
            return None
        name = _cookie_name(headers)
        return dump_cookie(name, self.cookie, _COOKIE_SECONDS, httponly=True, samesite="Lax")

    def _has_token(self, query: str, headers: Mapping[str, str]) -> bool:
        given = parse_qs(query).get("token", [])
        given.append(headers.get("authorization", "").removeprefix("Bearer "))
        return any(_is_same(text, self.token) for text in given)


def _cookie_name(headers: Mapping[str, str]) -> str:
    """Return a name with the port in it, since all the ports of a host share their cookies."""
    port = "".join(filter(str.isdecimal, headers.get("host", "").rpartition(":")[2]))
    return f"gensweep-{port}"


def _is_same(given: str, secret: str) -> bool:
    return bool(secret) and hmac.compare_digest(given.encode(errors="replace"), secret.encode())
