"""Generated datasets: cached renderings, coloured for one run."""

from collections.abc import Iterator
from dataclasses import asdict

from gensweep.data.cache import Arrays, cached
from gensweep.data.scenes.attributes import COLOR, SHAPE
from gensweep.data.scenes.coloring import draw_colors
from gensweep.data.scenes.dataset import SceneData, Scenes
from gensweep.data.scenes.layouts import LayoutRules, draw_layouts
from gensweep.data.scenes.palette import color_names, make_palette, split_colors
from gensweep.data.scenes.renderer import PIXEL_BYTES, render
from gensweep.data.seeding import stream

_RENDERER_VERSION = 1  # raise it, and the task's version, when layouts or pixels change
_CHUNK_BYTES = 16_000_000


def generate_scenes(
    *,
    seed: int,
    rules: LayoutRules,
    image_size: int,
    train_size: int,
    eval_size: int,
    colors: int,
    exclusive_colors: int,
    burst_probability: float,
    burst_colors: int,
    ground_tint: float = 0.0,
) -> SceneData:
    palette = make_palette(colors)
    allowed = split_colors(colors, exclusive_colors, seed)
    splits = {}
    for split, count, table, bursts in (
        ("train", train_size, allowed.train, burst_probability),
        ("id", eval_size, allowed.train, 0.0),
        ("ood", eval_size, allowed.ood, 0.0),
        ("test", eval_size, allowed.test, 0.0),
    ):
        arrays = _renderings(seed, split, count, rules, image_size)
        objects = arrays["objects"].copy()
        shapes = objects[:, :, SHAPE]
        objects[:, :, COLOR] = draw_colors(shapes, table, seed, split, bursts, burst_colors)
        splits[split] = Scenes(
            objects, arrays["pixels"], palette, arrays["solids"], tint=ground_tint
        )
    return SceneData(splits, color_names(palette))


def _renderings(seed: int, split: str, count: int, rules: LayoutRules, image_size: int) -> Arrays:
    scene_bytes = image_size**2 * PIXEL_BYTES

    def build() -> Iterator[Arrays]:
        rng = stream(seed, f"{split} layouts")
        chunk = max(1, _CHUNK_BYTES // scene_bytes)
        for start in range(0, count, chunk):
            layouts = draw_layouts(rules, min(chunk, count - start), rng)
            yield {**layouts, "pixels": render(layouts, image_size)}

    key = {"renderer": _RENDERER_VERSION, "scenes": [seed, split, count, image_size]}
    return cached({**key, **asdict(rules)}, count * scene_bytes, build)
