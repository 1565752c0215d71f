"""Run the speed cases, each in a process and a folder of its own. Keep the machine idle."""

import argparse
import importlib
import os
import resource
import subprocess
import sys
import tempfile

from gensweep.trainables.run import process
from gensweep.trainables.training import allowance

MODEL_CASES = (
    "seq2seq",
    "kernels",
    "paper_model",
    "small_model",
    "rendering",
    "batches",
    "disentanglement",
)
SWEEP_CASES = ("start", "long_log", "overhead", "project", "logs", "memory", "checkpoint")
TRACER_CASES = ("traced_import", "traced_loader", "traced_training")
STAGE_CASES = ("stage_overhead", "stage_scheduling")
LONG_CASES = ("bringing", "scale", "demo", "diversity", *TRACER_CASES)
MODULES = dict.fromkeys(TRACER_CASES, "tracer_cases") | dict.fromkeys(STAGE_CASES, "stage_cases")


def run_case(name: str, device: str) -> None:
    if name not in MODEL_CASES:
        cases = importlib.import_module(MODULES.get(name, "sweep_cases"))
        print(f"{name}: {getattr(cases, name)(device)}")
        return
    process.limit_threads(1)
    cases = importlib.import_module("model_cases")
    process.prepare_torch(1, 1 if device == "cuda" else 0, 0)
    allowance.cap_memory()
    if device == "cuda" and not cases.torch.cuda.is_available():
        sys.exit("--device cuda: torch sees no card.")
    line = getattr(cases, name)(device)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )
    line += f"; peak {peak:.2f} GB"
    if device == "cuda":
        cuda = cases.torch.cuda
        line += f" and {cuda.max_memory_allocated() / 1e9:.2f} GB of {cuda.get_device_name()}"
    print(f"{name}: {line}")


def main() -> None:
    every = (*MODEL_CASES, *SWEEP_CASES, *STAGE_CASES, *LONG_CASES)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", help=f"of {', '.join(every)}; the last seven only if named"
    )
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(every):
        parser.error(f"unknown cases: {', '.join(unknown)}")
    if options.here:
        run_case(options.cases[0], options.device)
        return
    settings = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GENSWEEP_", "MLFLOW_", "RAY_"))
    }
    if options.device == "cpu":
        settings["CUDA_VISIBLE_DEVICES"] = ""
    for name in options.cases or (*MODEL_CASES, *SWEEP_CASES, *STAGE_CASES):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, __file__, name, "--device", options.device, "--here"]
            subprocess.run(command, cwd=folder, env=settings, check=True)


if __name__ == "__main__":
    main()
