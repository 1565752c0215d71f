"""The one Ray Trainable, which wraps any task."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from ray import tune

from gensweep.data.files import digest
from gensweep.trainables.project.scratch import Scratch
from gensweep.trainables.project.snapshot import Project
from gensweep.trainables.run.failures import failure
from gensweep.trainables.run.records import Progress, RunEvent, RunOrder, Silence, StageOrder
from gensweep.trainables.workers.folder_copy import MOST_BYTES, FolderCopy, asker_of
from gensweep.trainables.workers.stage_cache import StageCache
from gensweep.trainables.workers.supervisor import Supervisor


class Envelope:
    """Carries an object through Tune, which otherwise copies, prints and keeps all it is given."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __deepcopy__(self, memo: object) -> "Envelope":
        return self

    def __repr__(self) -> str:
        return "envelope"


class TaskTrainable(tune.Trainable):
    """Holds a run's share of a node, and passes on what its Supervisor reports.

    No file travels in a result or a config, which Tune copies many times over. Nor are checkpoints
    Tune's own, which need a disk that all nodes share.
    """

    _supervisor: Supervisor
    _copy: FolderCopy | None = None
    _stages: StageCache | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["cpu"], "GPU": config["gpu"]}])

    def setup(self, config: dict[str, Any]) -> None:
        self._supervisor = Supervisor()
        self._scratch = Scratch()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # The run begins in `step`, where Tune takes an error for that of the trial.
        self._waiting: RunOrder | None = new_config["order"].content
        self._file_server: str | None = new_config["file_server"]
        return True

    def step(self) -> dict[str, Any]:
        if self._waiting:
            order, self._waiting = self._waiting, None
            self._begin(order)
        return {"report": Envelope(self._advance())}

    def cleanup(self) -> None:
        self._supervisor.close()
        self._scratch.remove()
        self._remove_copy()

    def _begin(self, order: RunOrder) -> None:
        earlier, self._copy = self._copy, None
        self._release_stages()
        if self._file_server and order.folder:
            most_bytes = math.inf if order.stage else MOST_BYTES  # later stages need it all
            self._copy = FolderCopy(asker_of(self._file_server), Path(order.folder), most_bytes)
            order = replace(order, folder=str(self._copy.folder))
            if order.task.project:
                project = self._project_here(order.task.project, self._copy)
                order = replace(order, task=order.task.with_project(project))
            if order.stage and order.cache:
                stage = self._stages_here(order.stage, Path(order.cache).expanduser(), self._copy)
                order = replace(order, stage=stage)
        self._order, self._sent = order, time.monotonic()
        self._supervisor.begin(order)
        if earlier:  # only now is a stopped run sure to write no more
            earlier.remove()

    def _project_here(self, project: Project, copy: FolderCopy) -> Project:
        """Return the project with its contents on this node, which each worker fetches once."""
        files = [self._scratch.path / digest(str(tree.contents)) for tree in project.trees]
        for tree, file in zip(project.trees, files, strict=True):
            if not file.exists():
                copy.fetch(tree.contents, file)
        return project.with_contents(files)

    def _stages_here(self, stage: StageOrder, cache: Path, copy: FolderCopy) -> StageOrder:
        self._stages = StageCache(cache / "stages", copy.fetch_folder)
        folders = {name: str(self._stages.here(Path(path))) for name, path in stage.earlier.items()}
        return replace(stage, earlier=folders)

    def _release_stages(self) -> None:
        if self._stages:
            self._stages.close()
            self._stages = None

    def _advance(self) -> RunEvent:
        report = self._supervisor.advance()
        if self._copy and not self._order.measure:
            try:
                report = self._send_files(self._copy, report)
            except OSError as error:
                if (outcome := failure(error)).status != "no_space":
                    raise
                last = report if isinstance(report, Progress) else Progress(0, None, [])
                report = replace(last, outcome=outcome, saved=False)
        if isinstance(report, Progress) and report.outcome:
            self._remove_copy()
        return report

    def _send_files(self, copy: FolderCopy, report: RunEvent) -> RunEvent:
        if isinstance(report, Progress) and report.outcome:
            if too_large := copy.send_at_the_end(keep_checkpoint=report.saved):
                note = (
                    f"{', '.join(too_large[:3])} did not come back from its node, since a run's "
                    f"files may take {MOST_BYTES / 1e9:g} GB"
                )
                outcome = replace(report.outcome, remarks=(*report.outcome.remarks, f"{note}."))
                return replace(report, notes=(*report.notes, note), outcome=outcome)
            return report
        # A command may save a checkpoint and print nothing.
        is_due = time.monotonic() - self._sent >= (self._order.checkpoint_seconds or 0)
        if report.saved if isinstance(report, Progress) else isinstance(report, Silence) and is_due:
            copy.send_while_running()
            self._sent = time.monotonic()
        copy.send_output()
        return report

    def _remove_copy(self) -> None:
        self._release_stages()
        if self._copy:
            self._copy.remove()
            self._copy = None
