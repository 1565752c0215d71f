"""Telling a source's parameters from its metrics and its bookkeeping, where it does not say."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from gensweep.search.bringing.found import FoundRun, Source
from gensweep.search.definition.space import label
from gensweep.trainables.entry.command_task import is_the_main_seed

_BOOKKEEPING = re.compile(
    r"(run[_ ]?|trial[_ ]?|experiment_)?(name|id)|notes?|user|tags(\..*)?|created|updated|runtime"
    r"|sweep|state|status|group|job type|hostname|description|commit|github|gpu (count|type)|_.*"
    r"|unnamed: \d+|index|date|timestamp|(start|end)[_ ]time|datetime_.*|duration|number|pid|done"
    r"|artifact_uri|reused_(from|date)|(dtype|micro_batch)_used|fitted|copy_of_seed|system_attrs_.*"
    r"|logdir|node_ip|checkpoint_dir_name|time_(this_iter_s|since_restore)|iterations_since_restore"
    r"|should_checkpoint|experiment_tag|comments?|brought_from",
    re.IGNORECASE,
)
_METRIC = re.compile(
    r"((^|[^a-z])(acc|accuracy|loss|score|f1|err|error|reward|return|ppl|perplexity|bleu|rouge\w*"
    r"|auc|auroc|mse|mae|rmse|nll|precision|recall|em|iou|map|wer|success|match|time|seconds"
    r")([@_. -]?(\d+|top-?\d+|mean|max|min|epoch|step|final|val|test|train))?( ?\(.*\))?$"
    r"|^(epoch|step|global_step|training_iteration)$|.+/)",
    re.IGNORECASE,
)
_PARAMETER = re.compile(
    r"(^|[^a-z])(lr|learning.?rate|dropout|decay|wd|momentum|batch.?size|warmup\w*|alpha|beta\d?"
    r"|gamma|lambda|temperature|width|depth|layers|heads|hidden\w*|epochs)$",
    re.IGNORECASE,
)
_SEED = re.compile(r"(^|[^a-z])(seed|random.?state)$|^(run|trial|rep|repeat|replicate)$", re.I)


class Columns:
    """What each column looks like, judged by its name and by some runs' cells."""

    def __init__(self, source: Source, runs: Sequence[FoundRun], metrics: Collection[str]) -> None:
        """`metrics` are the columns that the sweep takes for metrics."""
        self._source, self._runs, self._metrics = source, runs, metrics
        self.cells: dict[str, list[Any]] = {name: [] for name in source.columns}
        for run in runs:
            for name, value in run.values.items():
                self.cells[name].append(value)
        self._distinct = {name: len({*map(hashable, own)}) for name, own in self.cells.items()}

    def varies(self, name: str) -> bool:
        return self._distinct[name] > 1 or 0 < len(self.cells[name]) < len(self._runs)

    def is_numeric(self, name: str) -> bool:
        """Return whether most of its cells are numbers. The others may say `OOM` or `0.8 ± 0.1`."""
        return 2 * sum(type(value) in (int, float) for value in self.cells[name]) > len(
            self.cells[name]
        )

    def is_a_seed(self, name: str) -> bool:
        return bool(_SEED.search(name) or is_the_main_seed(name)) and self.is_numeric(name)

    def is_bookkeeping(self, name: str) -> bool:
        if name in (self._source.parameters or ()):
            return False
        is_a_count = name == "config" and self.is_numeric(name)  # as in gensweep's own tables
        is_a_message = name == "error" and not self.is_numeric(name)
        return bool(_BOOKKEEPING.fullmatch(name)) or is_a_count or is_a_message

    def is_a_parameter(self, name: str) -> bool:
        if name in self._metrics or self.is_a_seed(name) or self.is_bookkeeping(name):
            return False
        count, distinct = len(self.cells[name]), self._distinct[name]
        if not self.is_numeric(name) and distinct == count > 2:  # such as a run's own folder
            return False
        if self._source.parameters is not None:
            return name in self._source.parameters
        if not self.is_numeric(name) or name.startswith("param/"):
            return True
        if _METRIC.search(name):
            return False
        return bool(_PARAMETER.search(name)) or distinct <= count / 2

    def is_a_metric(self, name: str) -> bool:
        """Return whether a column of `values` holds results. One that is set by hand may too."""
        if name in self._metrics:
            return True
        if name in (self._source.parameters or ()) or self._source.metrics:
            return False
        if self.is_bookkeeping(name) or self.is_a_seed(name) or not self.is_numeric(name):
            return False
        return bool(_METRIC.search(name)) or not self.is_a_parameter(name)

    def seed(self) -> str | None:
        """Return the column that most likely holds the runs' seeds."""
        seeds = [name for name in self.cells if self.is_a_seed(name)]
        return min(seeds, key=lambda n: (not self.varies(n), not is_the_main_seed(n)), default=None)

    def varied_parameters(self) -> list[str]:
        """Return the parameters that vary, less those that follow from the ones before them."""
        return self.further([])

    def further(self, named: Sequence[str], seed: str | None = None) -> list[str]:
        """Return the parameters that vary even among runs that agree in the named ones."""
        found: list[str] = []
        groups = self._groups(named)
        for name in self.cells:
            if name in named or not (self.varies(name) and self.is_a_parameter(name)):
                continue
            follows_the_seed = seed and self._groups([seed, name]) == self._groups([seed]) > 1
            if not follows_the_seed and self._groups([*named, *found, name]) > groups:
                found.append(name)
                groups = self._groups([*named, *found])
        return found

    def _groups(self, names: Sequence[str]) -> int:
        return len({tuple(hashable(run.values.get(name)) for name in names) for run in self._runs})


def hashable(value: Any) -> Any:
    """Return a value in a form that a set can hold, and in which 1 and true differ."""
    return (label(value),) if isinstance(value, list | bool) else value
