"""The Obsidian plugin Agent Client, with prompts in the form that it sends."""

from contextlib import closing

import pytest
from acp import schema

from tests.gateway.acp.editor import editor_on, embedded, link, text
from tests.gateway.acp.test_parts import services  # noqa: F401
from vaultos.agent.protocols import Approval
from vaultos.gateway.acp.prompts import read_prompt
from vaultos.gateway.acp.view import EditorView
from vaultos.profiles.profile import load_profile
from vaultos.runtime.session.questions import Questions
from vaultos.testing.model_server import Reply
from vaultos.vault.edits.plan import Change, diff_of

PLUGIN = "obsidian-agent-client"
HINT = text("Always leave a blank line before Markdown tables; without it Obsidian renders them")
TEA = "Grüner Tee.md"


def uri(root, path):
    return f"file://{root}/{path}"  # it escapes nothing


def with_open(root, path, words):
    opened = f"The user has opened the note {uri(root, path)} in Obsidian. This may or may not be"
    return [text(opened), text(f"@[[{path.rpartition('/')[2][:-3]}]]\n{words}")]


def with_selection(root, path, selection, words):
    return [
        embedded(uri(root, path), selection),
        text("The user has selected lines 2-3 in the above note. This is what they are"),
        text(f"@[[{path.rpartition('/')[2][:-3]}]]:2-3\n{words}"),
    ]


@pytest.fixture
def read(services):  # noqa: F811
    def read(*blocks):
        return read_prompt(services, load_profile(services.vault, services.config), blocks, PLUGIN)

    read.root, read.vault = services.root, services.vault
    return read


def test_the_open_note_and_the_selection_are_context(read):
    prompt, _ = read(HINT, *with_open(read.root, TEA, "@[[Other]]\nWhat is this?"))
    note, hint = prompt.context
    assert prompt.text == "@[[Other]]\nWhat is this?" and hint.text == HINT.text
    assert TEA in note.label and note.sources == (TEA,) and not note.outside

    links = '<obsidian_metadata>\n  <link path="Diary/Monday.md" />\n</obsidian_metadata>\n'
    prompt, _ = read(*with_selection(read.root, TEA, f"{links}https://example.com", "Shorten it"))
    [selection] = prompt.context
    assert (prompt.text, selection.text) == ("Shorten it", "https://example.com")
    assert "lines 2-3" in selection.label and selection.sources == (TEA,)


@pytest.mark.parametrize("path", ["Diary/Monday.md", "Marked.md", "Alias.md"])
def test_the_model_is_not_told_of_a_hidden_open_note(read, path):
    unread = f"The user has selected lines 2-3 in {uri(read.root, path)}. If relevant, use the"
    for blocks in (
        with_open(read.root, path, "Hello"),
        with_selection(read.root, path, "heron", "Hello"),
        [text(unread), text("@[[Monday]]:2-3\nHello")],
    ):
        prompt, [reason] = read(text(f"A remark about {path}"), *blocks)
        assert (prompt.text, prompt.context) == ("Hello", []) and "may not read" in reason


def test_with_no_open_note_the_words_are_kept_as_typed(read):
    assert read(text("@[[Tea]]\nIs it good?"))[0].text == "@[[Tea]]\nIs it good?"
    assert read(HINT, link(uri(read.root, TEA)))[0].text == "(attachment 1)"


MAIL = "To: ines@example.org\nSubject: Tea\n\n```\n" + "A long line.\n" * 500 + "The end"
DIFF = diff_of([Change(TEA, b"old\n", b"new\n"), Change("B.md", None, None, moved_from="A.md")])


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("kind", "detail", "expected"),
    [
        ("command", "echo one\necho two", ["echo one\necho two"]),
        ("send", MAIL, [MAIL]),
        ("change", DIFF, ["move from A.md\nmove to B.md", f"In {TEA}:", "new"]),
    ],
    ids=["command", "mail", "diff"],
)
async def test_what_is_approved_is_in_the_diffs_that_it_shows(read, kind, detail, expected):
    class Plugin:
        async def session_update(self, id, update):
            pass

        async def request_permission(self, id, about, options):
            asked.append(about)
            chosen = schema.AllowedOutcome(outcome="selected", option_id="allow")
            return schema.RequestPermissionResponse(outcome=chosen)

    asked = []
    with closing(EditorView(Plugin(), "thread", read.vault, lambda: None, PLUGIN)) as view:
        assert await Questions(view.show, lambda: 60).approve(Approval(kind, "Do", "Why", detail))
    [about] = asked
    assert [diff.new_text.strip() for diff in about.content] == ["Why", *expected]
    assert detail in about.raw_input.values()


@pytest.mark.anyio
async def test_skills_and_commands_run_beside_an_open_note(make_vault, model):
    vault = make_vault(
        {
            "Agent/Settings.md": "---\nformat: 1\n---\n",
            "Agent/Profiles/personal/SOUL.md": "---\ndeny: [Diary]\n---\nYou are Pip.\n",
            "Agent/Skills/brew/SKILL.md": "---\ndescription: Brew tea\n---\nBoil the water.\n",
            "Tea.md": "I like oolong.\n",
            "Diary/Heron.md": "Hidden.\n",
        }
    )
    root, delete = vault.root, {"name": "delete_note", "arguments": {"path": "Tea"}}
    async with editor_on(vault, name=PLUGIN) as editor:
        id = await editor.new()
        model.script(Reply(calls=[("use_tool", delete)]), "Kept.")
        editor.choices = ["Reject"]
        mention = embedded(uri(root, "Tea.md"), "I like oolong.\n")
        await editor.say(id, HINT, mention, *with_open(root, "Diary/Heron.md", "/brew @[[Tea]]"))
        sent = model.requests[0].raw
        assert "Boil the water." in sent and "I like oolong." in sent and "Heron" not in sent
        assert {item.type for item in editor.asked[0][0].content} == {"diff"}

        await editor.say(id, *with_selection(root, "Tea.md", "oolong", "/help"))
        assert "List the commands" in editor.text(id)
