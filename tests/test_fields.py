import pytest

from vaultos.errors import ConfigError
from vaultos.fields import Fields


def field(value):
    return Fields({"Max-Steps": value}, "SOUL.md")


@pytest.mark.parametrize("value", [12, 12.0, "12", " 12 "])
def test_a_number_may_be_text_and_its_key_spelled_loosely(value):
    assert field(value).integer("max_steps", 1) == 12


@pytest.mark.parametrize("value", [None, "", "  "])
def test_an_empty_value_is_absent(value):
    fields = field(value)
    assert (fields.text("max_steps", "usual"), fields.integer("max_steps", 5)) == ("usual", 5)
    assert (fields.texts("max_steps"), fields.flag("max_steps", True)) == (None, True)


def test_one_text_and_a_list_of_one_stand_for_each_other():
    assert field("a").texts("max_steps") == field([" a ", None, ""]).texts("max_steps") == ["a"]
    assert field(["a"]).text("max_steps") == "a"
    assert field([]).texts("max_steps") == []


def test_flags_and_choices():
    flags = [field(value).flag("max_steps") for value in (True, "Yes ", "off", "FALSE")]
    assert flags == [True, True, False, False]
    assert field(" Never").choice("max_steps", ("always", "never"), "always") == "never"


@pytest.mark.parametrize(
    ("value", "read"),
    [
        ("1,5", lambda fields: fields.number("max_steps")),
        ("nan", lambda fields: fields.number("max_steps")),
        (True, lambda fields: fields.number("max_steps")),
        (-1, lambda fields: fields.integer("max_steps", 1)),
        (1.5, lambda fields: fields.integer("max_steps", 1)),
        ("maybe", lambda fields: fields.flag("max_steps")),
        (["a", "b"], lambda fields: fields.text("max_steps")),
        ("c", lambda fields: fields.choice("max_steps", "ab", "a")),
        ("text", lambda fields: fields.tables("max_steps")),
    ],
)
def test_a_doubtful_value_is_refused_with_its_place(value, read):
    with pytest.raises(ConfigError, match=r"SOUL\.md: 'max_steps' must be"):
        read(field(value))


def test_two_spellings_of_one_key_are_refused():
    with pytest.raises(ConfigError, match="set twice"):
        Fields({"deny": "A", "Deny": "B"}, "SOUL.md").texts("deny")


def test_a_table_is_not_lent_to_a_name_that_is_nearly_its_own():
    assert Fields({"my-work": {"approval": "never"}}, "").table("mywork").values == {}
