"""A new note gets its folder's template, and keeps all that the writer gave."""

import json

import pytest

SETTINGS = {
    "templates_folder": "T",
    "trigger_on_file_creation": True,
    "enable_folder_templates": True,
    "folder_templates": [{"folder": "People", "template": "T/Card.md"}],
}
TEMPLATER = {
    ".obsidian/community-plugins.json": '["templater-obsidian"]',
    ".obsidian/plugins/templater-obsidian/data.json": json.dumps(SETTINGS),
    ".obsidian/daily-notes.json": '{"template": "T/Card"}',
}
GIVEN = "tags: [friend]\nzip: 01234\n# from her card\nversion: 1.10 # or later\n"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("# Card\n", f"---\n{GIVEN}---\n# Card\n"),
        (
            "---\r\nzip:\r\ntags: [person]\r\nkind: a\r\n---\r\n",
            "---\r\nzip: 01234\r\ntags: [person, friend]\r\nkind: a\r\n"
            "# from her card\r\nversion: 1.10 # or later\r\n---\r\n",
        ),
    ],
)
def test_the_given_properties_stay_as_written_and_tags_are_joined(desk, template, expected):
    d = desk({**TEMPLATER, "T/Card.md": template})
    d.ok("write_note", path="People/Ann", content=f"---\n{GIVEN}---\n")
    assert d.text("People/Ann.md") == expected


def test_a_template_that_a_warning_quotes_is_a_source(desk):
    d = desk({**TEMPLATER, "T/Card.md": "<% tp.file.include('[[Part]]') %>\n"})
    created = d.call("write_note", path="People/Ann", content="Hello")
    captured = d.call("capture", text="Hello")
    for output in (created, captured):
        assert "tp.file.include" in output.text and "T/Card.md" in output.sources
