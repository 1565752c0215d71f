"""Write the docs' tables from the config classes and the saved results: `python docs/tables.py`."""

import re
import runpy
from pathlib import Path

from pydantic import BaseModel

from gensweep.analysis.claims import Claim
from gensweep.search.definition import settings
from gensweep.search.definition.runs_from import RunsFrom
from gensweep.search.questions.law.settings import LawSettings
from gensweep.search.questions.registry import SweepFile
from gensweep.search.questions.settled.settings import SettledSettings
from gensweep.search.questions.threshold.settings import ThresholdSettings
from gensweep.search.questions.tune.settings import TuneSettings
from gensweep.trainables.multimodal.config import MultimodalConfig
from gensweep.trainables.parameter_table import parameter_table
from gensweep.trainables.seq2seq.config import Seq2SeqConfig

RESULT_TABLES = runpy.run_path(str(Path(__file__).parents[1] / "reproduction/tables.py"))["TABLES"]
SECTIONS = {
    "runs_from": RunsFrom,
    "threshold": ThresholdSettings,
    "law": LawSettings,
    "tune": TuneSettings,
    "seeds": SettledSettings,
    "resources": settings.Resources,
    "budget": settings.Budget,
    "early_stopping": settings.EarlyStopping,
}


def sweep_keys(model: type[BaseModel] = SweepFile, prefix: str = "") -> list[list[str]]:
    rows = [] if prefix else [["key", "default", "meaning"]]
    for name, info in sorted(
        model.model_fields.items(), key=lambda item: item[0] not in ("name", "task")
    ):
        default = str(info.default) if type(info.default) in (str, int, float, list) else ""
        rows.append([prefix + name, default, " ".join(str(info.description).split())])
        if name in SECTIONS and not prefix:
            rows += sweep_keys(SECTIONS[name], f"{name}.")
    return rows


def claim_keys() -> list[list[str]]:
    return [["key", "meaning"], *([name, meaning] for name, _, meaning in sweep_keys(Claim)[1:])]


def rivals() -> list[list[str]]:
    rows = [["architecture", "small", "paper"]]
    for name in ("syntactic_attention", "meta_seq2seq", "transformer"):
        recipes = (Seq2SeqConfig.preset_values(p, {"architecture": name}) for p in rows[0][1:])
        rows.append(
            [
                name,
                *(
                    ", ".join(f"{k} {v}" for k, v in r.items() if v and k != "word_lr_scale")
                    for r in recipes
                ),
            ]
        )
    return rows


def with_tables(page: str) -> str:
    tables = {
        "sweep keys": sweep_keys(),
        "claim keys": claim_keys(),
        "multimodal": parameter_table(MultimodalConfig),
        "rivals": rivals(),
        "seq2seq": parameter_table(Seq2SeqConfig),
    }

    def fill(match: re.Match[str]) -> str:
        kind, *arguments = match[2].split()
        header, *rows = tables.get(match[2]) or RESULT_TABLES[kind](*arguments)
        named = ([name and f"`{name}`", *rest] for name, *rest in rows)
        lines = [header, ["---"] * len(header), *named]
        return match[1] + "".join(f"| {' | '.join(line)} |\n" for line in lines) + "<!-- end -->"

    return re.sub(r"(<!-- table: (.+?) -->\n).*?<!-- end -->", fill, page, flags=re.DOTALL)


if __name__ == "__main__":
    for path in Path(__file__).parent.glob("*.md"):
        path.write_text(with_tables(path.read_text()))
