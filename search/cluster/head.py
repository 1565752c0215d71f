"""What a job runs on the head: one request, and one answer in its log."""

import io
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from gensweep.data.errors import GensweepError, InputError
from gensweep.search import mlflow_location
from gensweep.search.cli import exit_code, prepare_output
from gensweep.search.cluster import protocol, transfer
from gensweep.search.store import DATABASE, Store


def _answer(**answer: Any) -> None:
    print(protocol.ANSWER + protocol.encode(answer), flush=True)


def _check_version(theirs: str, ours: str) -> None:
    if theirs != ours:
        raise GensweepError(
            f"The cluster runs gensweep {ours}, and this is {theirs}. Run `ray up` from this "
            "checkout to update the cluster, or install its version here."
        )


def _run(request: dict[str, Any], folder: Path) -> int:
    from gensweep.search.cli import running
    from gensweep.search.cluster.parcel import unpack
    from gensweep.search.reconcile import check_extendable

    _check_version(request["build"], protocol.build())
    plan = unpack(Path.cwd())
    if not request["options"]["restart"]:
        check_extendable(plan, folder)  # now, while the user still waits
    _answer(result=None)
    return running.run_plan(plan, folder, **request["options"])


def _read(verb: str, arguments: dict[str, Any], folder: Path) -> Any:
    from gensweep.search.cli import reading

    if verb in ("status", "results"):
        with redirect_stdout(io.StringIO()) as printed:
            getattr(reading, verb)(store=folder, **arguments)
        return printed.getvalue()
    if verb == "experiments" and not (folder / DATABASE).exists():
        return {}
    with Store(folder) as store:
        if verb == "export":
            return transfer.export(store, **arguments)
        return {
            s.name: mlflow_location.experiment_of(store, s.uid, mlflow_location.users_uri())
            for s in store.sweeps()
        }


def main() -> None:
    prepare_output()
    request = protocol.decode(sys.argv[1])
    folder = Path(os.environ.get("GENSWEEP_STORE") or "~/gensweep-store").expanduser()
    try:
        if request["verb"] == "run":
            sys.exit(_run(request, folder))
        _check_version(request["release"], protocol.release())
        _answer(result=_read(request["verb"], request["arguments"], folder))
    except GensweepError as error:
        _answer(error=str(error), bad_input=isinstance(error, InputError))
        print(f"Error: {error}")
        sys.exit(exit_code(error))
