import json

import pytest

from vaultos.agent.messages import ToolCall
from vaultos.tools.arguments import decode, fit_arguments
from vaultos.tools.toolbox import unwrap

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
TEXTS = {"type": "array", "items": TEXT}
ROW = {"type": "object", "properties": {"n": WHOLE}}


def fitted(written, schema):
    whole = {"type": "object", "properties": {"a": schema}, "$defs": {"Row": ROW}}
    return fit_arguments(decode(f'{{"a": {written}}}'), whole)


@pytest.mark.parametrize(
    ("written", "schema", "value"),
    [
        ('"5"', WHOLE, 5),
        ("5.0", WHOLE, 5),
        ('"2.5"', {"type": ["number", "null"]}, 2.5),
        ('"False"', {"type": "boolean"}, False),
        ("2026", TEXT, "2026"),
        ("1.10", TEXT, "1.10"),
        ('["tea"]', TEXT, "tea"),
        (r'"[\"a\", 1.50]"', TEXTS, ["a", "1.50"]),
        ('"a, b"', TEXTS, ["a, b"]),
        ('"[[2026]]"', TEXTS, ["[[2026]]"]),
        ('"[ ] Buy tea"', TEXTS, ["[ ] Buy tea"]),
        (r'"{\"n\": \"5\"}"', {"$ref": "#/$defs/Row"}, {"n": 5}),
        ('{"n": "5"}', {"type": "array", "items": ROW}, [{"n": 5}]),
        ("1.10", {}, 1.1),
    ],
)
def test_a_value_of_nearly_the_right_type_is_fitted(written, schema, value):
    result = fitted(written, schema)["a"]
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        *((text, TEXT) for text in ("007", "null", "", '["a"]', '"quoted"', " true ")),
        ("5", {"anyOf": [WHOLE, TEXT]}),
        ("5", {}),
        ('["a"]', {"anyOf": [TEXTS, TEXT]}),
        ('["a", "b', TEXTS),
        ("five", WHOLE),
        ("NaN", {"type": "number"}),
        (None, {"type": ["string", "null"]}),
        ({"gone": None}, {"type": "object"}),
    ],
)
def test_text_and_what_has_no_plain_reading_are_left_alone(value, schema):
    assert fitted(json.dumps(value), schema) == {"a": value}


@pytest.mark.parametrize(("written", "schema"), [("null", TEXT), ('""', WHOLE), ('"null"', TEXTS)])
def test_nothing_for_an_optional_argument_leaves_it_out(written, schema):
    assert fitted(written, schema) == {}


@pytest.mark.parametrize(
    "rest", [{"arguments": '{"n": 5}'}, {"arguments": json.dumps('{"n": 5}')}, {"n": 5}]
)
def test_use_tool_finds_its_arguments(rest):
    call = ToolCall("", "use_tool", json.dumps({"name": "count", **rest}))
    assert unwrap(call) == ("count", {"n": 5})
