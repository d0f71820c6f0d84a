"""Fits arguments of nearly the right type, as small models send them, to a tool's JSON schema.

A string is never altered where a string is allowed. What cannot be fitted is left as it is, for the
tool to refuse.
"""

import json
import math
import re
from typing import Any, Self

from vaultos.agent.messages import Json

_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "array": list,
    "object": dict,
    "null": type(None),
}
_NOTHING = ("", "null", "None")
_MEANT_AS_A_LIST = re.compile(r"""\s*\[\s*["'{]""")
_MAX_REFERENCES = 8  # in a row; a schema may refer to itself


class _Decimal(float):
    """A number that knows how it was written, so that 1.10 given for a string stays "1.10"."""

    written: str

    def __new__(cls, written: str) -> Self:
        number = super().__new__(cls, written)
        number.written = str(written)
        return number


def decode(text: str) -> Any:
    """The value of a JSON text, also if it was encoded twice."""
    value = json.loads(text, parse_float=_Decimal)
    is_twice = isinstance(value, str) and value.lstrip().startswith(("{", "["))
    return json.loads(value, parse_float=_Decimal) if is_twice else value


def fit_arguments(arguments: Json, schema: Json) -> Json:
    return _fit_object(arguments, schema, schema)


def _fit(value: Any, schema: object, root: Json) -> Any:
    options = _options(schema, root)
    if not any(_is_of(value, option) for option in options):
        converted = ((_convert(value, option, root), option) for option in options)
        value = next((new for new, option in converted if _is_of(new, option)), value)
    matching = [option for option in options if _is_of(value, option)]
    known = matching[0] if len(matching) == 1 else {}
    if isinstance(value, dict):
        return _fit_object(value, known, root)
    if isinstance(value, list):
        return [_fit(item, known.get("items"), root) for item in value]
    return float(value) if isinstance(value, _Decimal) else value


def _fit_object(values: Json, schema: Json, root: Json) -> Json:
    properties, required = schema.get("properties") or {}, schema.get("required") or ()
    fitted = {}
    for name, value in values.items():
        is_optional = name in properties and name not in required
        if is_optional and (value is None or value in _NOTHING):
            options = _options(properties[name], root)
            is_allowed = (
                o.get("type") == "null" if value is None else _is_of(value, o) for o in options
            )
            if not any(is_allowed):
                continue  # some models send these for whatever they leave out
        fitted[name] = _fit(value, properties.get(name), root)
    return fitted


def _options(schema: object, root: Json, depth: int = 0) -> list[Json]:
    """The schemas that a value may match, each with one type or none."""
    if not isinstance(schema, dict) or depth > _MAX_REFERENCES:
        return [{}]
    if reference := schema.get("$ref"):
        defined = root.get("$defs") or root.get("definitions") or {}
        return _options(defined.get(reference.rpartition("/")[2]), root, depth + 1)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [option for choice in choices for option in _options(choice, root, depth + 1)]
    kinds = schema.get("type")
    return [{**schema, "type": kind} for kind in kinds] if isinstance(kinds, list) else [schema]


def _is_of(value: object, option: Json) -> bool:
    kind = option.get("type", "")
    if isinstance(value, bool) and kind in ("integer", "number"):
        return False
    return isinstance(value, _TYPES.get(kind, object))


def _convert(value: Any, option: Json, root: Json) -> Any:
    """The value as the option's type, if it has a plain reading as one."""
    kind = option.get("type")
    if kind == "array":
        return _as_list(value, _options(option.get("items"), root))
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if kind == "string" and isinstance(value, int | float):
        return value.written if isinstance(value, _Decimal) else json.dumps(value)
    if kind != "string" and isinstance(value, str):
        value = _decoded(value.lower() if kind == "boolean" else value)
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def _as_list(value: Any, items: list[Json]) -> Any:
    if not isinstance(value, str):
        return value if value is None else [value]
    decoded = _decoded(value)
    # [[2026]] is valid JSON too, but it is a link unless the items are lists.
    is_link = value.lstrip().startswith("[[") and not any(o.get("type") == "array" for o in items)
    if isinstance(decoded, list) and not is_link:
        return decoded
    return value if _MEANT_AS_A_LIST.match(value) or not value.strip() else [value]


def _decoded(text: str) -> Any:
    try:
        value = decode(text)
    except (ValueError, RecursionError):
        return text
    return text if isinstance(value, float) and not math.isfinite(value) else value
