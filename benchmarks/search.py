"""gensweep's questions on simulated problems, beside what people use in their place."""

import argparse
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from statistics import fmean, median, stdev
from typing import Any

import numpy as np
import optuna
from scipy import stats
from score_cases import laws, reaches
from search_problems import (
    ARMS,
    SHAPES,
    ScalingProblem,
    ShallowProblem,
    Surface,
    ThresholdProblem,
    replay,
)
from table_cases import aggregates
from threadpoolctl import threadpool_limits

from gensweep.search.questions.threshold.by_success import Posterior
from gensweep.search.questions.threshold.estimates import threshold_runs

THRESHOLD_RUNS, SEARCH_RUNS, STEPS = 36, 90, 27
SPAN = math.log(1000 / 3)
SPACE = dict.fromkeys(Surface.NAMES, Surface.VALUES)
Found = tuple[float | None, float | None, float | None, str]  # estimate, low, high, status
Params = Mapping[str, Any]


# Thresholds


def adaptive(problem: ThresholdProblem, number: int) -> Found:
    keys = {
        "space": {"n": {"min": 3, "max": 1000, "log": True}},
        "threshold": {"parameter": "n", "success": "score >= 0.9"},
        "budget": {"runs": THRESHOLD_RUNS},
    }
    with replay(problem.scores, **keys) as (history, _):
        (group,) = threshold_runs(history, history.question.settings).values()
        return *group.values(), group.found.status


def _fitted(problem: ThresholdProblem, places: Sequence[float]) -> Found:
    """With gensweep's own fit, so that only the choice of runs differs."""
    values = [round(3 * math.exp(SPAN * place)) for place in places]
    successes = [problem.scores({"n": n}, seed)[0] >= 0.9 for seed, n in enumerate(values)]
    trials = [(math.log(n / 3) / SPAN, won) for n, won in zip(values, successes, strict=True)]
    found = Posterior(0.5, trials).threshold()
    estimate, low, high = (
        None if place is None else 3 * math.exp(SPAN * place)
        for place in (found.place, found.low, found.high)
    )
    return estimate, low, high, found.status


def on_a_grid(problem: ThresholdProblem, number: int) -> Found:
    return _fitted(problem, list(np.linspace(0, 1, THRESHOLD_RUNS // 3)) * 3)


def at_random(problem: ThresholdProblem, number: int) -> Found:
    return _fitted(problem, list(np.random.default_rng(number).random(THRESHOLD_RUNS)))


def least_that_passes(problem: ThresholdProblem, number: int) -> Found:
    """Stock TPE looks for the least n at which most of 3 seeds succeed."""

    def objective(trial: optuna.Trial) -> float:
        n = trial.suggest_int("n", 3, 1000, log=True)
        passes = sum(problem.scores({"n": n}, seed)[0] >= 0.9 for seed in range(3)) >= 2
        return n if passes else 3000 - n

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=number, n_startup_trials=4))
    study.optimize(objective, THRESHOLD_RUNS // 3)
    return min(study.best_value, 1000), None, None, "found"


def thresholds(numbers: range) -> Iterator[str]:
    methods = {
        "threshold": adaptive,
        "grid, fitted": on_a_grid,
        "random, fitted": at_random,
        "stock TPE": least_that_passes,
    }
    for shape in (*SHAPES, "humped", "flat"):
        own = numbers if shape == "logistic" else numbers[: len(numbers) // 2]
        for name, method in methods.items():
            if name == "stock TPE" and shape != "logistic":
                continue
            problems = [ThresholdProblem(number, shape) for number in own]
            found = [method(problem, number) for problem, number in zip(problems, own, strict=True)]
            yield f"{shape}, {name}, {len(own)} problems: {_judged(problems, found, shape)}"


def _judged(problems: Sequence[ThresholdProblem], found: Sequence[Found], shape: str) -> str:
    statuses = dict(Counter(status for *_, status in found))
    if shape not in SHAPES:
        return str(statuses)
    errors, covered = [], []
    for problem, (estimate, low, high, _) in zip(problems, found, strict=True):
        covered.append(bool(estimate) and (low or 0) <= problem.threshold <= (high or math.inf))
        errors += [math.log(estimate / problem.threshold)] if estimate else []
    has_intervals = any(low for _, low, *_ in found)
    coverage = f"{fmean(covered):.1%}" if has_intervals else "none"
    error = math.sqrt(fmean(error**2 for error in errors))
    return f"rms log error {error:.3f}, coverage {coverage}, {statuses}"


def shallow_thresholds(numbers: range) -> Iterator[str]:
    curves = [
        (0.04, 1),
        (0.15, 1),
        (0.3, 1),
        (0.6, 1),
        (0.06, 0.6),
        (0.15, 0.75, -0.1),
        (0.04, 0.4),
    ]
    for curve, runs in [*((curve, THRESHOLD_RUNS) for curve in curves), ((0.3, 1), 100)]:
        keys = {
            "space": {"x": {"min": 0.0, "max": 1.0}},
            "threshold": {"parameter": "x", "success": "score >= 0.9"},
            "budget": {"runs": runs},
        }
        right = []
        for problem in (ShallowProblem(number, *curve) for number in numbers):
            with replay(problem.scores, **keys) as (history, _):
                (row,) = history.answer().tables["threshold"]
            if row["settled"] and row["status"] == "found":
                right.append(row["low"] <= problem.threshold <= row["high"])
            elif row["settled"]:
                right.append(row["status"] == "above_range" and problem.threshold > 1)
        yield (
            f"width {curve[0]}, ceiling {curve[1]}, {runs} runs, {len(numbers)} problems: "
            f"{sum(right)} of {len(right)} settled answers are right"
        )


# Scaling laws

Exponent = tuple[float, float, float, str]  # estimate, low, high, status
CLEAR_BEND = 0.75  # the change of the exponent
ASKED = {"parameter": "n", "success": "score >= 0.9"}
SCALING_SPACE = {"n": {"min": 3, "max": 3000, "log": True}, "width": ScalingProblem.WIDTHS}


def one_law(problem: ScalingProblem, **keys: Any) -> Exponent:
    keys = {"space": SCALING_SPACE, "budget": {"runs": 72}} | keys
    with replay(problem.scores, threshold={**ASKED, "scales_with": "width"}, **keys) as (
        history,
        _,
    ):
        (row,) = history.answer().tables["scaling"]
    return row["exponent"], row["low"], row["high"], row["status"]


def law_on_a_grid(problem: ScalingProblem) -> Exponent:
    values = [round(n) for n in np.geomspace(3, 3000, 12)]
    return one_law(problem, space={**SCALING_SPACE, "n": values}, sampler="grid")


def line_through_thresholds(problem: ScalingProblem) -> Exponent:
    with replay(problem.scores, space=SCALING_SPACE, threshold=ASKED, budget={"runs": 72}) as (
        history,
        _,
    ):
        rows = [row for row in history.answer().tables["threshold"] if row["estimate"]]
    if len(rows) < 3:
        return math.nan, math.nan, math.nan, "not_found"
    line = stats.linregress(*np.log([(row["width"], row["estimate"]) for row in rows]).T)
    reach = stats.t.ppf(0.975, len(rows) - 2) * line.stderr
    return line.slope, line.slope - reach, line.slope + reach, "power_law"


def scaling_laws(numbers: range) -> Iterator[str]:
    methods = {"scales_with": one_law, "grid": law_on_a_grid, "separate": line_through_thresholds}
    for name, method in methods.items():
        problems = [ScalingProblem(number) for number in numbers]
        found = [(problem.exponent, *method(problem)) for problem in problems]
        truth, estimate, low, high = np.array([r[:4] for r in found if r[4] == "power_law"]).T
        yield (
            f"straight, {name}, {len(found)} problems: rms error "
            f"{np.sqrt(np.mean((estimate - truth) ** 2)):.3f}, coverage "
            f"{np.mean((low <= truth) & (truth <= high)):.1%}, {dict(Counter(r[4] for r in found))}"
        )
    clear = []
    for kind in ("stops falling", "falls and rises"):
        problems = [ScalingProblem(number, kind) for number in numbers[: len(numbers) // 2]]
        said = [(problem.bend, one_law(problem)[3]) for problem in problems]
        clear += [status == "bends" for bend, status in said if bend >= CLEAR_BEND]
        yield f"{kind}, {len(said)} problems: {dict(Counter(status for _, status in said))}"
    yield f"clearly bent, {len(clear)} of those problems: {fmean(clear):.1%} are called bends"


# Verdicts


def verdicts(numbers: range) -> Iterator[str]:
    keys = {
        "space": {"arm": [0, 1]},
        "seeds": {"until": "settled", "max": 30},
        "metric_ranges": {"score": [0, 1]},
        "claims": [{"difference": "score", "of": {"arm": 0}, "minus": {"arm": 1}, "above": 0}],
    }
    for name, arms in ARMS.items():
        found = []
        for number in numbers if "no effect" in name else numbers[: len(numbers) // 5]:

            def scores(params: Params, seed: int, number: int = number, arms: Any = arms) -> Any:
                return [
                    arms[params["arm"]](np.random.default_rng([7, number, params["arm"], seed]))
                ]

            with replay(scores, **keys) as (history, _):
                found += history.judgements("simulated")
        supported = [judged for judged in found if judged.verdict == "supported"]
        yield (
            f"{name}, {len(found)} problems: supported in {len(supported) / len(found):.1%}, "
            f"robust in {sum(judged.robust for judged in supported) / len(found):.1%}, "
            f"median {median(judged.found.n for judged in found):g} seeds"
        )


# Optimising. Each method returns the config that it recommends, and the steps that it took.


def _ours(surface: Surface, **keys: Any) -> tuple[Params, int]:
    keys |= {"space": SPACE, "objective": {"score": "max"}, "sampler_seed": surface.number}
    with replay(surface.scores, **keys) as (history, steps):
        (best,) = history.best().values()
        return best.config.params, steps


def racing(surface: Surface) -> tuple[Params, int]:
    return _ours(surface, racing=True, budget={"runs": SEARCH_RUNS})


def halving(surface: Surface) -> tuple[Params, int]:
    return _ours(surface, early_stopping={"method": "halving"}, configs=110, seeds=2)


def our_tpe(surface: Surface) -> tuple[Params, int]:
    return _ours(surface, configs=SEARCH_RUNS // 3, seeds=3)


def _stock(
    surface: Surface, sampler: optuna.samplers.BaseSampler, seeds: int
) -> tuple[Params, int]:
    """On ranks, which suits TPE better than categories. A repeated config gets new seeds."""
    used: dict[tuple[int, ...], int] = defaultdict(int)

    def objective(trial: optuna.Trial) -> float:
        ranks = tuple(trial.suggest_int(name, 0, 7) for name in Surface.NAMES)
        used[ranks] += seeds
        own = range(used[ranks] - seeds, used[ranks])
        return fmean(surface.scores(_values(trial.params), seed)[-1] for seed in own)

    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(objective, SEARCH_RUNS // seeds)
    return _values(study.best_params), SEARCH_RUNS * surface.steps


def _values(ranks: Mapping[str, int]) -> Params:
    return {name: Surface.VALUES[rank] for name, rank in ranks.items()}


def coarse_grid(surface: Surface) -> tuple[Params, int]:
    """Three values of each parameter make 81 runs."""
    cells = [
        _values(dict(zip(Surface.NAMES, ranks, strict=True)))
        for ranks in product((1, 4, 6), repeat=4)
    ]
    return max(cells, key=lambda cell: surface.scores(cell, 0)[-1]), len(cells) * surface.steps


BASELINES: dict[str, Callable[[Surface], tuple[Params, int]]] = {
    "stock TPE, 90 × 1": lambda s: _stock(s, optuna.samplers.TPESampler(seed=s.number), 1),
    "stock TPE, 30 × 3": lambda s: _stock(s, optuna.samplers.TPESampler(seed=s.number), 3),
    "random, 90 × 1": lambda s: _stock(s, optuna.samplers.RandomSampler(seed=s.number), 1),
    "grid, 81 × 1": coarse_grid,
}


def _compare(
    surfaces: Sequence[Surface], methods: Mapping[str, Callable[[Surface], tuple[Params, int]]]
) -> Iterator[str]:
    for name, method in methods.items():
        found = [method(surface) for surface in surfaces]
        regrets = [0.9 - s.truth(best) for s, (best, _) in zip(surfaces, found, strict=True)]
        error, steps = stdev(regrets) / math.sqrt(len(regrets)), fmean(s for _, s in found)
        yield (
            f"{surfaces[0].kind}, {name}, {len(surfaces)} problems: regret {fmean(regrets):.3f} ± "
            f"{error:.3f}, {steps:.0f} steps"
        )


def races(numbers: range) -> Iterator[str]:
    for kind in ("smooth", "cliff", "two modes", "useless parameter"):
        own = numbers if kind == "smooth" else numbers[: max(2, len(numbers) // 3)]
        methods = {"racing": racing, "tpe, 30 × 3": our_tpe, **BASELINES}
        yield from _compare([Surface(number, kind) for number in own], methods)


def halvings(numbers: range) -> Iterator[str]:
    for kind in ("smooth", "late bloomers"):
        surfaces = [Surface(number, kind, STEPS) for number in numbers]
        yield from _compare(surfaces, {"halving": halving, **BASELINES})


def main() -> None:
    cases = {
        "thresholds": (thresholds, 200),
        "shallow": (shallow_thresholds, 100),
        "reaches": (reaches, 200),
        "scaling": (scaling_laws, 150),
        "laws": (laws, 400),
        "verdicts": (verdicts, 1000),
        "aggregates": (aggregates, 1000),
        "racing": (races, 24),
        "halving": (halvings, 30),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; by default all")
    parser.add_argument("--problems", type=int, help="how many of the main kind")
    parser.add_argument("--first", type=int, default=0, help="settings were chosen on 1000 and up")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(cases):
        parser.error(f"unknown cases: {', '.join(unknown)}")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with threadpool_limits(1):
        for name in options.cases or cases:
            measure, usual = cases[name]
            for line in measure(range(options.first, options.first + (options.problems or usual))):
                print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
