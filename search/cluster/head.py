"""What a job runs on the head: one request, and one answer in its log."""

import base64
import io
import os
import sys
import zipfile
from contextlib import redirect_stdout, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from gensweep.data.errors import GensweepError, InputError
from gensweep.data.files import write_atomically
from gensweep.search import terminal
from gensweep.search.cluster import protocol
from gensweep.search.cluster.parcel import repack, unpack, unpack_measurement
from gensweep.search.execution.doctor import check_nodes
from gensweep.search.execution.follow_up import run_follow_up
from gensweep.search.execution.loop import run_sweep
from gensweep.search.execution.measure import measure_runs, print_measured
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.execution.signals import Interrupted
from gensweep.search.planning.opening import open_sweep
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.reconcile import check_against_store
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.questions.confirm.question import Confirm
from gensweep.search.questions.registry import read_history
from gensweep.search.results.code_changes import code_on_record
from gensweep.search.results.main_table import print_main_table
from gensweep.search.results.output import print_output
from gensweep.search.results.status import exit_code, print_status, print_summary
from gensweep.search.results.tables import print_results
from gensweep.search.results.vouch_list import print_edits
from gensweep.search.store import transfer
from gensweep.search.store.database import Store
from gensweep.search.store.migrations import FORMAT_VERSION
from gensweep.search.tracking import location
from gensweep.search.verifying.conclusion import print_verified
from gensweep.search.verifying.verification import Request, verify

_PRINTERS: dict[str, Any] = {
    "status": print_status,
    "results": print_results,
    "table": print_main_table,
    "logs": print_output,
    "edits": print_edits,
}
_USUAL_STORE = "~/gensweep-store"


def _answer(**answer: Any) -> None:
    print(protocol.ANSWER + protocol.encode(answer), flush=True)


def _execution() -> ExecutionOptions:
    return ExecutionOptions.of(inline=False)


def _check_version(theirs: str, ours: str) -> None:
    if theirs != ours:
        raise GensweepError(
            f"The cluster runs gensweep {ours}, and this is {theirs}. Run `ray up` from this "
            "checkout to update the cluster, or install its version here."
        )


def _run(request: dict[str, Any], folder: Path) -> int:
    plan, options = unpack(Path.cwd()), StartOptions(**request["options"])
    name, parcel = plan.spec.name, repack(Path.cwd())
    with Store(folder, write=True) as store, store.lock_sweep(name):
        # Now, while the user still waits to hear whether it is accepted.
        check_against_store(plan, folder, options)
        sweep = open_sweep(store, plan, options)[0].sweep
        store.parcel_file(sweep.uid).parent.mkdir(0o700, parents=True, exist_ok=True)
        write_atomically(store.parcel_file(sweep.uid), parcel)
    _answer(result=None)
    show = partial(print_summary, name, folder)
    run_sweep(plan, folder, StartOptions(reuse=options.borrows), _execution(), show)
    return exit_code(read_history(name, folder))


def _sent_again(folder: Path) -> Plan:
    """The sweep as it was submitted. Its data files now lie in this job's folder."""
    plan = unpack(Path.cwd())
    check_against_store(plan, folder, StartOptions())
    with Store(folder, write=True) as store, store.lock_sweep(plan.spec.name):
        open_sweep(store, plan, StartOptions())
    _answer(result=None)
    return plan


def _confirm(request: dict[str, Any], folder: Path) -> int:
    plan, question = _sent_again(folder), Confirm(request["top"], request["seeds"])
    _answer(result=run_follow_up(question, plan.spec.name, folder, _execution(), plan.tasks))
    return 0


def _measure(request: dict[str, Any], folder: Path) -> int:
    plan, function = _sent_again(folder), unpack_measurement(Path.cwd())
    tally = measure_runs(plan.spec.name, function, folder, _execution(), plan.tasks)
    return 0 if print_measured(tally, read_history(plan.spec.name, folder)) else 1


def _verify(request: dict[str, Any], folder: Path) -> int:
    tasks = unpack(Path.cwd()).tasks
    _answer(result=None)
    wanted = Request(**request["request"])
    found = verify(request["sweep"], folder, wanted, _execution(), tasks)
    return 0 if print_verified(found, request["start"]) else 1


_WORK = {"run": _run, "confirm": _confirm, "measure": _measure, "verify": _verify}


def _kept_parcel(name: str, folder: Path) -> str:
    with Store(folder) as store:
        path = store.parcel_file(store.sweep(name).uid)
    with suppress(FileNotFoundError), zipfile.ZipFile(path) as archive:
        if archive.comment.decode() == protocol.build():
            return base64.b64encode(path.read_bytes()).decode()
    raise InputError(
        f"The sweep {name!r} was submitted by another version of gensweep. Submit it again, which "
        "trains nothing that has finished."
    )


def _read(request: dict[str, Any], folder: Path) -> Any:
    _check_version(request["release"], protocol.release())
    verb, arguments = request["verb"], request["arguments"]
    if verb in _PRINTERS:
        with redirect_stdout(io.StringIO()) as printed:
            _PRINTERS[verb](store=folder, **arguments)
        has_numbers = verb in ("status", "results", "table")
        code = code_on_record(read_history(arguments["name"], folder)) if has_numbers else []
        return {"text": printed.getvalue(), "code": [*map(asdict, code)]}
    if verb == "started_with":
        return read_history(arguments["name"], folder).sweep.started_with
    if verb == "doctor":
        return check_nodes(os.environ.get("GENSWEEP_STORE") or _USUAL_STORE)
    if verb in ("page", "file"):
        from gensweep.search.watching.viewer import Viewer  # slow to import

        if verb == "page":
            return Viewer(folder).parts(**arguments)
        return base64.b64encode(Viewer(folder).file(**arguments)).decode()
    if verb == "parcel":
        return _kept_parcel(arguments["name"], folder)
    if verb == "export":
        if request.get("format", 1) < FORMAT_VERSION:
            raise GensweepError("The cluster's store has a later format. Upgrade gensweep here.")
        with Store(folder) as store:
            return transfer.export(store, **arguments)
    if not Store.exists(folder):
        return {}
    with Store(folder) as store:
        if verb == "ui":
            return location.announced_address(store)
        uri = location.users_uri()
        return {s.name: location.experiment_of(store, s.uid, uri) for s in store.sweeps()}


def main() -> None:
    terminal.prepare_output()
    request = protocol.decode(sys.argv[1])
    folder = Path(os.environ.get("GENSWEEP_STORE") or _USUAL_STORE).expanduser()
    try:
        if work := _WORK.get(request["verb"]):
            _check_version(request["build"], protocol.build())
            sys.exit(work(request, folder))
        _answer(result=_read(request, folder))
    except Interrupted as interrupted:
        terminal.say(str(interrupted))
        sys.exit(interrupted.exit_code)
    except GensweepError as error:
        _answer(error=str(error), bad_input=isinstance(error, InputError))
        terminal.print_line(f"Error: {error}")
        sys.exit(error.exit_code)
