"""Ray's Jobs REST API.

Ray's own client would do, but it lets RAY_ADDRESS override the address that it is given, and has
no timeouts.
"""

import json
import logging
import os
import urllib.error
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gensweep.data.errors import GensweepError, InputError, last_line
from gensweep.data.files import digest

log = logging.getLogger(__name__)

ENDED = ("SUCCEEDED", "FAILED", "STOPPED")
_CONNECT_SECONDS, _TRANSFER_SECONDS = 10, 300


def _token_file() -> Path:
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser()


def _token() -> str:
    if token := os.environ.get("RAY_AUTH_TOKEN"):
        return token.strip()
    return _token_file().read_text().strip() if _token_file().is_file() else ""


class JobsApi:
    """A client for one cluster. Building it checks that the cluster answers."""

    def __init__(self, address: str) -> None:
        self.address = (address if "://" in address else f"http://{address}").rstrip("/")
        parts = urlsplit(self.address)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError(
                f"address: {address!r} is no Jobs API. Give the dashboard's URL, "
                "as in http://127.0.0.1:8265."
            )
        local = parts.hostname in ("127.0.0.1", "localhost", "::1")
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({} if local else None)
        )
        self._request("GET", "version", timeout=_CONNECT_SECONDS)

    def upload(self, archive: bytes) -> str:
        """Store a zip file, and return what names it as a job's `working_dir`."""
        name = f"_ray_pkg_{digest(archive)}.zip"
        self._request("PUT", f"packages/gcs/{name}", archive)
        return f"gcs://{name}"

    def start(self, command: str, runtime_env: dict[str, Any], metadata: dict[str, str]) -> str:
        job = {"entrypoint": command, "runtime_env": runtime_env, "metadata": metadata}
        return str(self._request("POST", "jobs/", json.dumps(job).encode())["submission_id"])

    def jobs(self) -> list[dict[str, Any]]:
        return list(self._request("GET", "jobs/"))

    def job(self, job: str) -> dict[str, Any]:
        return dict(self._request("GET", f"jobs/{job}"))

    def logs(self, job: str) -> str:
        return str(self._request("GET", f"jobs/{job}/logs")["logs"])

    def stop(self, job: str) -> None:
        self._request("POST", f"jobs/{job}/stop", b"")

    def delete(self, job: str) -> None:
        self._request("DELETE", f"jobs/{job}")

    def _request(
        self, method: str, path: str, body: bytes | None = None, timeout: float = _TRANSFER_SECONDS
    ) -> Any:
        log.debug("%s %s/api/%s", method, self.address, path)
        request = urllib.request.Request(f"{self.address}/api/{path}", body, method=method)
        if token := _token():
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        try:
            with self._opener.open(request, timeout=timeout) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            if error.code in (401, 403):
                problem = "refused your token" if token else "wants a token, and you have none"
                raise GensweepError(
                    f"The cluster {problem}. "
                    f"Copy the head's ~/.ray/auth_token to {_token_file()}, or set RAY_AUTH_TOKEN."
                ) from None
            said = last_line(error.read().decode(errors="replace"))[:300]
            raise GensweepError(
                f"{self.address} answered {error.code} to /api/{path}: {said}"
            ) from None
        except (OSError, HTTPException, ValueError) as error:
            reason = getattr(error, "reason", error)
            raise GensweepError(
                f"Ray's Jobs API at {self.address} cannot be reached ({reason}). "
                "Check that the cluster is up; `ray up` starts it, also after a reboot."
            ) from None
