import traceback
from typing import Literal

import pytest
from pydantic import Field

from vaultos.errors import ConfigError
from vaultos.fields import Fields
from vaultos.schema import Table

SECRET = "sk-pasted-by-mistake"


class Prices(Table):
    input: float = Field(description="dollars, such as 3")


class Example(Table, extra="forbid"):
    max_steps: int = Field(5, ge=1, le=99)
    timeout: float | None = Field(None, ge=0.1)
    enabled: bool = True
    mode: Literal["chat", "capture"] = "chat"
    name: str = "usual"
    trust: bool | list[str] = False
    base_url: str = ""
    key_env: list[str] | None = None
    headers: dict[str, object] = Field({})
    prices: Prices | None = None


def read(values):
    return Example.read(Fields(values, "config.toml"))


@pytest.mark.parametrize(
    ("values", "key", "value"),
    [
        ({"Max-Steps": " 12 "}, "max_steps", 12),
        ({"maxSteps": [12.0]}, "max_steps", 12),
        ({"max_steps": " "}, "max_steps", 5),
        ({"max_steps": []}, "max_steps", 5),
        ({"enabled": "Off"}, "enabled", False),
        ({"mode": "“Capture”"}, "mode", "capture"),
        ({"name": 7}, "name", "7"),
        ({"key_env": "A_KEY"}, "key_env", ["A_KEY"]),
        ({"key_env": []}, "key_env", []),
        ({"trust": True}, "trust", True),
        ({"trust": "yes"}, "trust", ["yes"]),
    ],
)
def test_values_are_read_as_people_write_them(values, key, value):
    assert getattr(read(values), key) == value


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"max_steps": 0}, ": 'max_steps' must be a number of at least 1, not 0."),
        ({"max_steps": 100}, ": 'max_steps' must be a number of at most 99, not 100."),
        ({"max_steps": 1.5}, ": 'max_steps' must be a whole number, not 1.5."),
        ({"max_steps": True}, ": 'max_steps' must be a whole number, not True."),
        ({"timeout": "nan"}, ": 'timeout' must be a number, not 'nan'."),
        ({"timeout": [1, 2]}, ": 'timeout' must be a number, not [1, 2]."),
        ({"enabled": "maybe"}, ": 'enabled' must be true or false, not 'maybe'."),
        ({"mode": "talk"}, ": 'mode' must be one of chat, capture, not 'talk'."),
        ({"name": True}, ": 'name' must be one line of text, not True."),
        ({"prices": {}}, " [prices]: 'input' must be dollars, such as 3, and is not set."),
        ({"base_url": [SECRET, SECRET]}, ": 'base_url' must be one line of text."),
        ({"headers": f"Bearer {SECRET}"}, ": 'headers' must be a table."),
        ({"timeout": [{"key": SECRET}]}, ": 'timeout' must be a number."),
        ({"api_key": SECRET}, f": 'api_key' is not one of {', '.join(Example.model_fields)}."),
    ],
)
def test_an_error_names_the_place_the_key_and_the_way_out_but_no_secret(values, message):
    with pytest.raises(ConfigError) as caught:
        read(values)
    assert str(caught.value) == "config.toml" + message
    assert SECRET not in "".join(traceback.format_exception(caught.value))
