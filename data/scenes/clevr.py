"""CLEVR-CoGenT's folder layout (Johnson et al. 2017), read and written."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gensweep.data.cache import Arrays, cached
from gensweep.data.errors import InputError, suggest
from gensweep.data.files import digest, read_text
from gensweep.data.scenes import rays
from gensweep.data.scenes.attributes import (
    ABSENT,
    ATTRIBUTES,
    MATERIALS,
    MAX_OBJECTS,
    SHAPES,
    SIZES,
)
from gensweep.data.scenes.dataset import SceneData, Scenes

FOLDERS = {"train": "trainA", "id": "valA", "ood": "valB", "test": "valC"}
_KNOWN = {"size": SIZES, "material": MATERIALS, "shape": SHAPES}
_CHUNK = 64
_TAIL_BYTES = 512  # room for the text chunks that some programs put after the pixels


@dataclass(frozen=True)
class _Listing:
    """The scenes of one split that will be used, as their files describe them."""

    images: list[Path]
    objects: list[list[tuple[str, ...]]]  # [scene][object], the words in the order of ATTRIBUTES
    image_stats: list[tuple[int, int]]  # bytes, and the time of the last change
    whole: str  # a digest of all the split's scenes, used or not


def check(folder: Path, train_size: int, eval_size: int) -> str:
    """Raise InputError if the scenes to be used are broken; else a digest of the whole folder.

    Reading every image at every start would take minutes. So an image counts by its size and its
    last bytes, which in a PNG file hold a checksum of all its pixels.
    """
    sizes, checksums = {}, list[bytes]()
    for name, listing in _list_splits(folder, train_size, eval_size).items():
        images = sorted(listing.images[0].parent.glob("*.png"), key=lambda file: file.name)
        sizes[name] = [listing.whole, [(file.name, file.stat().st_size) for file in images]]
        checksums += map(_last_bytes, images)
    return f"{digest(sizes)}+{digest(b''.join(checksums))}"


def _last_bytes(path: Path) -> bytes:
    with path.open("rb", buffering=0) as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read()


def read(folder: Path, image_size: int, train_size: int, eval_size: int) -> SceneData:
    """The first `train_size` and `eval_size` scenes. Images are decoded once, into the cache."""
    listings = _list_splits(folder, train_size, eval_size)
    scenes = [scene for listing in listings.values() for scene in listing.objects]
    colors = tuple(sorted({words[ATTRIBUTES.index("color")] for s in scenes for words in s}))
    data = SceneData({}, colors)
    numbers = [{word: n for n, word in enumerate(names)} for names in data.value_names]
    slots = max(map(len, scenes))
    for name, listing in listings.items():
        objects = np.full((len(listing.images), slots, len(ATTRIBUTES)), ABSENT, np.int16)
        for row, scene in zip(objects, listing.objects, strict=True):
            row[: len(scene)] = [[n[w] for n, w in zip(numbers, o, strict=True)] for o in scene]
        key = {
            "photos": [str(path.resolve()) for path in listing.images],
            "stats": listing.image_stats,
            "image_size": image_size,
        }
        size = 3 * image_size**2 * len(objects)
        photos = cached(key, size, partial(_decode, listing.images, image_size))["pixels"]
        data.splits[name] = Scenes(objects, photos)
    return data


def write(data: SceneData, folder: Path) -> None:
    (folder / "scenes").mkdir(parents=True, exist_ok=True)
    for name, split in data.splits.items():
        label = FOLDERS[name]
        images = folder / "images" / label
        images.mkdir(parents=True, exist_ok=True)
        scenes = []
        for index in range(len(split)):
            filename = f"CLEVR_{label}_{index:06d}.png"
            picture = np.round(255 * split.pictures(np.array([index]))[0]).astype(np.uint8)
            Image.fromarray(picture).save(images / filename, compress_level=1)
            objects: list[dict[str, Any]] = [
                dict(zip(ATTRIBUTES, words, strict=True)) for words in data.describe(name, index)
            ]
            if split.solids is not None:
                for entry, solid in zip(objects, split.solids[index].tolist(), strict=False):
                    entry["3d_coords"] = [round(solid[i], 4) for i in (rays.X, rays.Y, rays.HALF)]
                    angle = math.degrees(math.atan2(solid[rays.SIN], solid[rays.COS]))
                    entry["rotation"] = round(angle % 360, 2)
            scenes.append(
                {
                    "split": label,
                    "image_index": index,
                    "image_filename": filename,
                    "objects": objects,
                }
            )
        _scene_file(folder, label).write_text(
            json.dumps({"info": {"split": label}, "scenes": scenes})
        )


def _scene_file(folder: Path, label: str) -> Path:
    return folder / "scenes" / f"CLEVR_{label}_scenes.json"


def _list_splits(folder: Path, train_size: int, eval_size: int) -> dict[str, _Listing]:
    if not (folder / "scenes").is_dir():
        raise InputError(
            f"clevr_dir: {folder} has no scenes/. Name the folder that holds scenes/ and images/."
        )
    return {
        name: _list_split(folder, label, train_size if name == "train" else eval_size)
        for name, label in FOLDERS.items()
        if name != "test" or _scene_file(folder, label).exists()
    }


def _list_split(folder: Path, label: str, count: int) -> _Listing:
    path = _scene_file(folder, label)
    try:
        # Dropping what we never read keeps CLEVR's large relationship tables out of memory.
        content = json.loads(read_text(path), object_hook=_only_what_is_read)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "If the file was cut short, copy it again."
        ) from None
    scenes = content.get("scenes") if isinstance(content, dict) else None
    if not scenes or not isinstance(scenes, list):
        raise InputError(f'{path} lists no scenes. It should hold {{"scenes": [...]}}.')
    listing = _Listing([], [], [], digest(scenes))
    for index, scene in enumerate(scenes[:count]):
        where = f"{path}, scene {index}"
        filename = scene.get("image_filename") if isinstance(scene, dict) else None
        if not isinstance(filename, str) or Path(filename).name != filename:
            raise InputError(f"{where}: image_filename is {filename!r}. Give a bare file name.")
        objects = scene.get("objects")
        if not isinstance(objects, list) or not 1 <= len(objects) <= MAX_OBJECTS:
            raise InputError(f"{where}: objects should be a list of 1 to {MAX_OBJECTS} objects.")
        listing.objects.append([_words(entry, where) for entry in objects])
        listing.images.append(folder / "images" / label / filename)
        try:
            stat = listing.images[-1].stat()
        except OSError:
            raise InputError(
                f"{where}: its image {listing.images[-1]} is missing. Restore it."
            ) from None
        listing.image_stats.append((stat.st_size, stat.st_mtime_ns))
    return listing


def _only_what_is_read(entry: dict[str, Any]) -> dict[str, Any]:
    return {
        key: entry[key]
        for key in ("scenes", "image_filename", "objects", *ATTRIBUTES)
        if key in entry
    }


def _words(entry: object, where: str) -> tuple[str, ...]:
    words = []
    for attribute in ATTRIBUTES:
        value = entry.get(attribute) if isinstance(entry, dict) else None
        if not isinstance(value, str) or not value.strip():
            raise InputError(f"{where}: an object's {attribute} is {value!r}. Give it a name.")
        words.append(value.strip().lower())
        if attribute in _KNOWN and words[-1] not in _KNOWN[attribute]:
            hint = suggest(value, _KNOWN[attribute])
            raise InputError(f"{where}: the {attribute} {value!r} is unknown. {hint}")
    return tuple(words)


def _decode(paths: list[Path], image_size: int) -> Iterator[Arrays]:
    for start in range(0, len(paths), _CHUNK):
        photos = []
        for path in paths[start : start + _CHUNK]:
            try:
                with Image.open(path) as image:
                    size = (image_size, image_size)
                    resized = image.convert("RGB").resize(size, Image.Resampling.BILINEAR)
                    photos.append(np.asarray(resized))
            except (OSError, SyntaxError) as error:
                raise InputError(f"{path} is no readable image ({error}). Copy it again.") from None
        yield {"pixels": np.stack(photos)}
