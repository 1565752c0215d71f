"""The folders in which libraries keep things for themselves. Every run may write there."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from gensweep.trainables.observing.resolving import Resolver

# What is in these never changes a result: compiled kernels, fonts, logs and credentials.
_CACHES = (
    *("ccache", "conda", "deno", "flashinfer", "fontconfig", "go-build", "jax", "matplotlib"),
    *("mesa_shader_cache*", "numba", "pip", "pypoetry", "pyopencl", "rattler", "torch_extensions"),
    *("torch/kernels", "triton", "uv", "vllm", "wandb", "huggingface/token"),
    *("huggingface/stored_tokens", "huggingface/xet", "huggingface/modules"),
)
_SETTINGS = ("fontconfig", "matplotlib", "mlflow", "Ultralytics", "wandb")
_IN_HOME = (
    *(".conda/environments.txt", ".cupy", ".fontconfig", ".fonts", ".ipython", ".julia/compiled"),
    *(".julia/logs", ".keras/keras.json", ".local/share/fonts", ".local/share/wandb", ".mlflow"),
    *(".matplotlib", ".nv", ".python_history", ".triton", ".Xauthority"),
)
_IN_TEMPORARY = ("torchinductor_*", "hsperfdata_*", "__pycache__")
_SHARED_MEMORY = ("/dev/shm/__KMP_*", "/dev/shm/nccl-*", "/dev/shm/cuda*", "/dev/shm/sem.*")
_CACHE_VARIABLES = (
    *("CUDA_CACHE_PATH", "JAX_COMPILATION_CACHE_DIR", "MPLCONFIGDIR", "NUMBA_CACHE_DIR"),
    *("PIP_CACHE_DIR", "PYTHONPYCACHEPREFIX", "TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR"),
    *("TRITON_CACHE_DIR", "UV_CACHE_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"),
)
_CREDENTIALS = (".aws", ".config/git", ".config/uv", ".gitconfig", ".netrc", ".ssh")

# Models and datasets that a library has fetched. What a run reads there counts.
_DOWNLOADS = ("clip", "huggingface", "kagglehub", "torch", "whisper")
_DOWNLOADS_IN_HOME = (
    ".keras",
    "gensim-data",
    "nltk_data",
    "scikit_learn_data",
    "tensorflow_datasets",
)
_DOWNLOAD_VARIABLES = (
    *("HF_DATASETS_CACHE", "HF_HOME", "HF_HUB_CACHE", "KERAS_HOME", "SCIKIT_LEARN_DATA"),
    *("TFDS_DATA_DIR", "TIKTOKEN_CACHE_DIR", "TORCH_HOME", "TRANSFORMERS_CACHE"),
)


def caches(variables: Mapping[str, str]) -> list[str]:
    """Return the places that are no input of a run. `name*` stands for any ending."""
    settings = variables.get("XDG_CONFIG_HOME") or f"{_home(variables)}/.config"
    return [
        *_inside(_cache_home(variables), _CACHES),
        *_inside(settings, _SETTINGS),
        *_inside(_home(variables), _IN_HOME),
        *_inside(tempfile.gettempdir(), _IN_TEMPORARY),
        *(f"{folder}/token" for folder in _named_by(["HF_HOME"], variables)),
        *_named_by(_CACHE_VARIABLES, variables),
        *_SHARED_MEMORY,
    ]


def downloads(variables: Mapping[str, str]) -> list[str]:
    return [
        *_inside(_cache_home(variables), _DOWNLOADS),
        *_inside(_home(variables), _DOWNLOADS_IN_HOME),
        *_named_by(_DOWNLOAD_VARIABLES, variables),
    ]


def credentials(variables: Mapping[str, str]) -> list[str]:
    """Return places that are no input either, but that a run may not change."""
    return _inside(_home(variables), _CREDENTIALS)


def _home(variables: Mapping[str, str]) -> str:
    return variables.get("HOME") or str(Path.home())


def _cache_home(variables: Mapping[str, str]) -> str:
    return variables.get("XDG_CACHE_HOME") or f"{_home(variables)}/.cache"


def _inside(folder: str, names: Iterable[str]) -> list[str]:
    resolver, start = Resolver(lambda link, target: None), Path(folder).absolute()
    return [resolver.resolve(f"{start}/{name}") for name in names]


def _named_by(names: Iterable[str], variables: Mapping[str, str]) -> list[str]:
    """A relative path leads into the run's copy, and so needs no rule."""
    paths = (Path(variables[name]).expanduser() for name in names if variables.get(name))
    return [os.path.realpath(path) for path in paths if path.is_absolute()]
