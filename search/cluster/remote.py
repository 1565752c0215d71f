"""The sweeps on a cluster, seen from a laptop."""

import base64
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gensweep.data.errors import GensweepError, InputError, suggest
from gensweep.search.cluster import protocol
from gensweep.search.cluster.jobs_api import ENDED, JobsApi
from gensweep.search.cluster.tunnel import JOBS_PORT, tunnel
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.store import transfer
from gensweep.search.store.database import Store
from gensweep.search.store.migrations import FORMAT_VERSION

_HEAD = "python -P -c 'from gensweep.search.cluster.head import main; main()'"
_SWEEP_KEY = "gensweep_sweep"
_ANSWER_SECONDS = 300
_POLL_SECONDS = 0.5


@contextmanager
def connect(cluster: str | Path | None, address: str | None) -> Iterator["Remote"]:
    if (cluster is None) == (address is None):
        raise InputError("Name the cluster with either --cluster FILE or --address URL.")
    if address is not None:
        yield Remote(JobsApi(address))
    else:
        with tunnel(Path(str(cluster)), JOBS_PORT) as (url, _):
            yield Remote(JobsApi(url))


class Remote:
    """Submits, asks and stops by starting jobs that run `head`."""

    def __init__(self, api: JobsApi) -> None:
        self._api = api

    def submit(self, name: str, parcel: bytes, options: StartOptions) -> str:
        """Start or resume a sweep, and return its job once the head has accepted it."""
        return self.start(name, parcel, "run", options=asdict(options))

    def parcel_of(self, name: str) -> bytes:
        """What the sweep was last submitted as."""
        return base64.b64decode(self.ask("parcel", name=name))

    def result_of(self, job: str) -> Any:
        """Of a job from `start` that has succeeded."""
        return protocol.last_answer(self._api.logs(job))["result"]

    def start(self, name: str, parcel: bytes, verb: str, **arguments: Any) -> str:
        """Begin work on a sweep, which goes on without this machine."""
        if any(job["status"] not in ENDED for job in self._jobs().get(name, ())):
            raise GensweepError(
                f"The sweep {name!r} is already running on the cluster. Stop it first."
            )
        runtime_env = {
            "working_dir": self._api.upload(parcel),
            # Ray's own 3 s would cut the last save short.
            "env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": "30"},
        }
        request = {"verb": verb, "build": protocol.build(), **arguments}
        job = self._api.start(
            f"{_HEAD} {protocol.encode(request)}", runtime_env, {_SWEEP_KEY: name}
        )
        self._await_answer(job)
        return job

    def ask(self, verb: str, **arguments: Any) -> Any:
        request = {
            "verb": verb,
            "release": protocol.release(),
            "format": FORMAT_VERSION,
            "arguments": arguments,
        }
        job = self._api.start(f"{_HEAD} {protocol.encode(request)}", {}, {})
        self._await_end(job)
        try:
            return self._await_answer(job)
        finally:
            self._api.delete(job)

    def logs(self, name: str, write: Callable[[str], object], *, follow: bool) -> str:
        """Pass the latest job's output to `write`, and return the job's status."""
        job, shown = self._latest(name)["submission_id"], 0
        while True:
            status, log = self._api.job(job)["status"], self._api.logs(job)
            answer, rest = protocol.split_log(log)
            text = log if answer is None and status in ENDED else rest
            lines = (line for line in text.splitlines(True) if not line.startswith(protocol.ANSWER))
            text = "".join(lines)
            write(text[shown:])
            shown = len(text)
            if status in ENDED or not follow:
                return str(status)
            time.sleep(4 * _POLL_SECONDS)

    def stop(self, name: str) -> bool:
        """False if it was not running."""
        job = self._latest(name)
        if job["status"] in ENDED:
            return False
        self._api.stop(job["submission_id"])
        self._await_end(job["submission_id"])
        return True

    def pull(self, name: str, store: Store, note: Callable[[str], object]) -> None:
        with store.lock_sweep(name):
            while True:
                here = store.find_sweep(name)
                pulled = store.tracked(here.uid, transfer.PULLED) if here else None
                page = self.ask(
                    "export", name=name, seen={here.uid: pulled[1]} if here and pulled else {}
                )
                transfer.merge(store, page, note)
                for path in page.get("left_behind", ()):
                    limit = f"{transfer.MOST_BYTES // 10**6} MB of a run's files are pulled"
                    note(f"{path} stays on the head, since at most {limit}. Use `ray rsync-down`.")
                if not page["more"]:
                    return

    def parts(self, address: Mapping[str, str], known: str = "") -> list[dict[str, Any]]:
        """Return the parts of the live page, as a Viewer on the head gives them."""
        return list(self.ask("page", address=address, known=known))

    def file(self, address: Mapping[str, str]) -> bytes:
        return base64.b64decode(self.ask("file", address=address))

    def _jobs(self) -> dict[str, list[dict[str, Any]]]:
        by_sweep: dict[str, list[dict[str, Any]]] = {}
        for job in sorted(self._api.jobs(), key=lambda job: job.get("start_time") or 0):
            if job.get("submission_id") and (name := (job.get("metadata") or {}).get(_SWEEP_KEY)):
                by_sweep.setdefault(name, []).append(job)
        return by_sweep

    def _latest(self, name: str) -> dict[str, Any]:
        jobs = self._jobs()
        if name not in jobs:
            raise InputError(
                f"No sweep {name!r} was submitted since Ray last started. {suggest(name, jobs)}"
            )
        return jobs[name][-1]

    def _polls(self, job: str) -> Iterator[dict[str, Any]]:
        deadline = time.monotonic() + _ANSWER_SECONDS
        while time.monotonic() < deadline:
            yield self._api.job(job)
            time.sleep(_POLL_SECONDS)
        raise GensweepError(f"The head has not answered in {_ANSWER_SECONDS} s. See its job {job}.")

    def _await_end(self, job: str) -> None:
        next(state for state in self._polls(job) if state["status"] in ENDED)

    def _await_answer(self, job: str) -> Any:
        states, answer = self._polls(job), None
        while answer is None:
            state = next(states)
            log = self._api.logs(job) if state["status"] != "PENDING" else ""
            answer = protocol.split_log(log)[0]
            if answer is None and state["status"] in ENDED:
                if "No module named 'gensweep" in log or "python: " in log:
                    raise GensweepError(
                        "The `python` of the cluster's head has no gensweep. Install this version "
                        "on every node, as the setup_commands of cluster.yaml do."
                    )
                raise GensweepError(
                    f"The job on the head failed:\n{(log or state['message'])[-2000:]}"
                )
        if "error" in answer:
            raise (InputError if answer["bad_input"] else GensweepError)(answer["error"])
        return answer["result"]
