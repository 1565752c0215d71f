"""Thresholds of a mean, and laws of a loss, on simulated problems."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import expit, logit
from search_problems import replay

from gensweep.search.questions.law.loss_law import LossLaw, Observation

LEAST, MOST = 30, 30_000


@dataclass
class SmoothProblem:
    """The mean crosses 0.9 between 30% and 80% of the way along ln n."""

    number: int
    noise: float
    kind: str = "rising"

    def __post_init__(self) -> None:
        rng = np.random.default_rng([11, self.number])
        self.threshold = LEAST * (MOST / LEAST) ** rng.uniform(0.3, 0.8)
        self._power, self._width = rng.uniform(0.25, 0.7), rng.uniform(0.15, 0.5)

    def mean(self, n: float) -> float:
        above = math.log(n / self.threshold) * (-1 if self.kind == "falling" else 1)
        if self.number % 2:
            value = max(0.0, 1 - 0.1 * math.exp(-self._power * above))
        else:
            value = 0.97 * expit(2 * self._power * above + logit(0.9 / 0.97))
        return 0.85 * value if self.kind == "never there" else value

    def scores(self, params: Mapping[str, Any], seed: int) -> list[float]:
        n = params["n"]
        rng = np.random.default_rng([12, self.number, n, seed])
        if self.kind == "two groups":
            chance = expit(math.log(n / self.threshold) / self._width + logit(0.8 / 0.87))
            return [rng.normal(0.97, 0.015) if rng.random() < chance else rng.normal(0.1, 0.1)]
        mean = self.mean(n)
        shrinking = math.sqrt(mean * (1 - mean) / 0.09) if self.kind == "shrinking noise" else 1
        return [mean + rng.normal(0, self.noise * shrinking)]


def _thresholds(problems: list[SmoothProblem], kind: str, runs: int) -> str:
    keys: dict[str, Any] = {"space": {"n": {"min": LEAST, "max": MOST, "log": True}}}
    keys["budget"] = {"runs": runs}
    if kind == "reaches, on a grid":
        keys = {"space": {"n": np.geomspace(LEAST, MOST, runs // 3).round().astype(int).tolist()}}
        keys["seeds"] = 3
    keys["threshold"] = {"parameter": "n", kind.partition(",")[0]: "score >= 0.9"}
    errors, covered, statuses = [], [], Counter[str]()
    for problem in problems:
        with replay(problem.scores, **keys) as (history, _):
            (row,) = history.answer().tables["threshold"]
        statuses[row["status"]] += 1
        if problem.kind == "never there":
            covered.append(row["status"] == "above_range")
        elif row["estimate"]:
            errors.append(math.log(row["estimate"] / problem.threshold))
            covered.append((row["low"] or 0) <= problem.threshold <= (row["high"] or math.inf))
        else:
            covered.append(False)
    error = f"rms log error {math.sqrt(fmean(e**2 for e in errors)):.3f}, " if errors else ""
    return (
        f"{problems[0].kind}, noise {problems[0].noise}, {kind}, {runs} runs, {len(problems)} "
        f"problems: {error}coverage {fmean(covered):.1%}, {dict(statuses)}"
    )


def reaches(numbers: range) -> Iterator[str]:
    for noise in (0.003, 0.01):
        problems = [SmoothProblem(number, noise) for number in numbers]
        for kind, runs in (("reaches", 12), ("success", 20), ("reaches, on a grid", 18)):
            yield _thresholds(problems, kind, runs)
    for kind in ("falling", "never there", "shrinking noise", "two groups"):
        yield _thresholds([SmoothProblem(number, 0.01, kind) for number in numbers], "reaches", 12)


WIDTHS, SIZES = [32, 64, 128, 256, 512], [1e3, 3e3, 1e4, 3e4, 1e5, 3e5]


@dataclass
class LossProblem:
    """A loss of the width and the size of the data, with 1% of noise in each run."""

    number: int
    kind: str

    def __post_init__(self) -> None:
        rng = np.random.default_rng([13, self.number])
        self.exponents = rng.uniform(0.2, 0.7, 1 if self.kind.startswith("one") else 2)
        self._floor = 0 if "no floor" in self.kind else rng.uniform(0.3, 2)
        self._scales = rng.uniform(1, 3, 2)
        self._rng = rng

    def points(self) -> list[tuple[float, ...]]:
        if len(self.exponents) == 1:
            return [(size,) for size in np.geomspace(1e3, 3e5, 8)]
        return list(product(SIZES, WIDTHS))

    def loss(self, point: Sequence[float]) -> float:
        ratios = np.divide(point, [SIZES[0], WIDTHS[0]][: len(point)])
        parts = self._scales[: len(point)] * ratios**-self.exponents
        loss = self._floor + float(parts.sum())
        if "bend" in self.kind:  # a second fall sets in, and takes 20% off by the largest size
            loss *= max(1.0, ratios[0] / 30) ** -0.1
        if "rise" in self.kind:  # wide models overfit small data, by up to 20%
            loss *= 1 + 0.2 * ratios[1] / 16 * ratios[0] ** -0.5
        return loss

    def runs(self) -> tuple[Observation, ...]:
        seeds = range(1 if "1 seed" in self.kind else 3)
        luck = self._rng.normal(0, 0.01 if "lucky" in self.kind else 0, len(seeds))
        runs = []
        for point, seed in product(self.points(), seeds):
            noise = self._rng.normal(luck[seed], 0.01)
            if "undertrained" in self.kind and self._rng.random() < 0.04:
                noise += self._rng.uniform(0.1, 0.4)
            runs.append((point, self.loss(point) * math.exp(noise), seed))
        return tuple(runs)


def laws(numbers: range) -> Iterator[str]:
    for kind in (
        "one parameter, 3 seeds",
        "one parameter, 1 seed",
        "one parameter, no floor",
        "two parameters, 3 seeds",
        "two parameters, 1 seed",
        "two parameters, lucky seeds",
        "two parameters, undertrained runs",
    ):
        exponents, predictions, refused = [], [], []
        for problem in (LossProblem(number, kind) for number in numbers):
            law, far = LossLaw(problem.runs()), 10 * np.max(problem.points(), axis=0)
            for truth, (_, low, high) in zip(problem.exponents, law.terms()[2::2], strict=True):
                exponents.append(low <= truth and not truth > high)
            _, low, high = law.at(far)
            predictions.append(low <= problem.loss(far) <= high)
            refused.append(not law.fits)
        yield (
            f"{kind}, {len(numbers)} problems: coverage {fmean(exponents):.1%} of exponents and "
            f"{fmean(predictions):.1%} of predictions; {fmean(refused):.1%} are said not to fit"
        )
    for kind in (
        "one parameter, a bend",
        "two parameters, a bend",
        "two parameters, a rise, 1 seed",
    ):
        refused = [not LossLaw(LossProblem(number, kind).runs()).fits for number in numbers[:100]]
        yield f"{kind}, {len(refused)} problems: {fmean(refused):.1%} are said not to fit"
