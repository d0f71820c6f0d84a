"""Reading settings tables, request bodies and stored state with pydantic.

Importing pydantic takes longer than a plain `search`, so `config`, `vault` and `index` read their
few settings with `Fields` alone. So does code that needs one key of a table, and must not fail for
a mistake in another.
"""

from collections.abc import Callable, Mapping
from functools import cache
from types import UnionType
from typing import Any, Literal, NoReturn, Self, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from vaultos.errors import ConfigError, UsageError
from vaultos.fields import Fields, bare_key

Model = TypeVar("Model", bound=BaseModel)
Stored = TypeVar("Stored")

# What a value must be, by the start of pydantic's error type. The braces take its context.
_EXPECTED = {
    "bool_": "true or false",
    "dict_": "an object",
    "finite_number": "a number",
    "float_": "a number",
    "greater_than_equal": "a number of at least {ge:g}",
    "int_": "a whole number",
    "less_than_equal": "a number of at most {le:g}",
    "list_": "a list",
    "literal_error": "one of {expected}",
    "string_": "text",
}


class Table(BaseModel):
    """The settings of one table, with their types, defaults and bounds. Make one with `read`.

    A field's `description` completes the error "'key' must be ...". Without one, its type and
    bounds do. With `extra="forbid"`, a key that is no field is an error.
    """

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)

    _source: Fields

    @classmethod
    def read(cls, source: Fields) -> Self:
        """Keys and values may be spelled in any way that `Fields` accepts. Raises ConfigError."""
        if cls.model_config.get("extra") == "forbid":
            _refuse_unknown_keys(source, list(cls.model_fields))
        values = {
            key: value
            for key, field in cls.model_fields.items()
            if (value := _value_for(field.annotation, source, key)) is not None
        }
        try:
            table = cls.model_validate(values)
        except ValidationError as error:
            # Not chained, because pydantic's own message quotes the value.
            raise source.error(*_first_mistake(cls, error)) from None
        table._source = source
        return table

    @property
    def source(self) -> Fields:
        return self._source

    @property
    def where(self) -> str:
        """The file and the table, for messages."""
        return self._source.where

    def refuse(self, key: str, expected: str) -> NoReturn:
        """For a mistake that the schema cannot see, such as a folder that does not exist."""
        self._source.refuse(key, expected)


def read_request(model: type[Model], body: Mapping[str, object]) -> Model:
    """A request's JSON body as that model. Raises UsageError."""
    try:
        return model.model_validate(body)
    except ValidationError as error:
        key, expected = _first_mistake(model, error)
        raise UsageError(f"'{key}' must be {expected}.") from None


def from_stored(kind: type[Stored], values: object) -> Stored:
    """The reverse of `dataclasses.asdict`, nested dataclasses and tuples included.

    Unknown keys are ignored, and missing ones get their defaults. Raises ValueError.
    """
    adapter: TypeAdapter[Stored] = _adapter(kind)
    return adapter.validate_python(values)


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def _first_mistake(model: type[BaseModel], error: ValidationError) -> tuple[str, str]:
    """The first key that is wrong, and what it must be. Neither holds the given value."""
    mistake = error.errors(include_input=False)[0]
    key, context = str(mistake["loc"][0]), mistake.get("ctx", {})
    if description := model.model_fields[key].description:
        return key, description
    if "expected" in context:  # 'a', 'b' or 'c'
        context = {"expected": context["expected"].replace("'", "").replace(" or ", ", ")}
    known = (words for start, words in _EXPECTED.items() if mistake["type"].startswith(start))
    return key, next(known, "as the documentation shows").format(**context)


def _value_for(annotation: Any, source: Fields, key: str) -> object:
    """The key's value in the shape of its field, for pydantic to convert and check."""
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    kinds = [get_origin(option) or option for option in options]
    value = source.get(key)
    if value is None or (isinstance(value, bool) and bool in kinds):
        return value
    if list in kinds:
        return source.texts(key)
    if dict in kinds:
        return source.table(key).values
    if isinstance(kinds[0], type) and issubclass(kinds[0], Table):
        return kinds[0].read(source.table(key))
    if str in kinds:
        return source.text(key) or None
    text = source.word(key)
    return text.lower() if text and Literal in kinds else text


def _refuse_unknown_keys(source: Fields, known: list[str]) -> None:
    for key in source.values:
        if bare_key(key) not in map(bare_key, known):
            raise ConfigError(f"{source.where}: '{key}' is not one of {', '.join(known)}.")
