"""The JSON schema of a sweep file, for editors."""

from typing import Any

from pydantic import TypeAdapter

from gensweep.search.definition.samplers import SAMPLERS
from gensweep.search.definition.spec import SweepSpec
from gensweep.search.questions.registry import QUESTIONS, SweepFile

_TEXT = {"type": "string"}
_TEXTS = [_TEXT, {"type": "array", "items": _TEXT}]
_NUMBER = {"type": ["number", "string"]}  # an editor may take 1e-4 for text
_RANGE = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "min": _NUMBER | {"description": "The least value."},
        "max": _NUMBER | {"description": "The greatest value."},
        "step": _NUMBER | {"description": "Makes it a ladder, which a grid can list."},
        "log": {"type": "boolean", "description": "Draws uniformly in the logarithm."},
        "values": {"type": "array", "description": "The values to choose from."},
        "settings": {"type": "object", "description": "Named sets of values that vary together."},
        "when": {"type": "object", "description": "Varies it only where these values hold."},
    },
}
# What a file may say beyond the checked types, since validators turn it into those.
_ALSO: dict[str, list[Any]] = {
    "seeds": [{"type": "integer", "minimum": 1}],
    "early_stopping": [{"type": "boolean"}],
    "objective": [{"type": "object", "additionalProperties": {"pattern": "^(max|min)imi[sz]e$"}}],
    "tasks": [_TEXTS[1], {"type": "object", "additionalProperties": {"type": "null"}}],
    "runs_from": [_TEXT],
    **dict.fromkeys(("inputs", "shared"), _TEXTS),
}


def sweep_schema() -> dict[str, Any]:
    """Return the schema. It is made from the models that check a sweep, with their descriptions."""
    schema = SweepFile.model_json_schema()
    keys, parts, also = schema["properties"], schema["$defs"], dict(_ALSO)
    for kind in (kind for kind in QUESTIONS if kind.key in SweepSpec.model_fields):
        also[kind.key] = [*also.get(kind.key, ()), TypeAdapter(kind.Settings).json_schema()]
    space = {"type": "object", "additionalProperties": {"if": {"type": "object"}, "then": _RANGE}}
    for own in (keys, parts["TaskSection"]["properties"]):
        own["space"] |= space
    stage = keys["stages"]["additionalProperties"]
    keys["stages"]["additionalProperties"] = {"anyOf": [stage, _TEXT, {"type": "array"}]}
    keys["sampler"] |= {"enum": [*SAMPLERS, None]}
    keys["constraints"] = {"anyOf": _TEXTS}
    requires = parts["Claim"]["properties"]["requires"]
    requires["type"] = ["array", "string"]
    for name, own in keys.items():
        kinds = [own, *also.get(name, ()), {"type": "null"}]  # a key with no value is left out
        keys[name] = {"description": SweepFile.model_fields[name].description, "anyOf": kinds}
    del schema["required"], parts["Constraint"]  # `name` defaults to the file's
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "Sweep"}
