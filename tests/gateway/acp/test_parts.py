"""The parts of the ACP door, in this process: prompts, diffs, the listing and the view."""

from contextlib import closing
from datetime import datetime
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from acp import schema

from tests.gateway.acp.editor import embedded, image, link, text
from tests.gateway.test_inert import LOADING, URL, loaded
from vaultos.agent.events import ReasoningDelta, TextDelta
from vaultos.agent.transcript.store import Transcripts
from vaultos.errors import UsageError
from vaultos.gateway.acp.calls import diff_content, verbatim
from vaultos.gateway.acp.listing import PAGE_SIZE, list_page
from vaultos.gateway.acp.prompts import read_prompt
from vaultos.gateway.acp.view import EditorView
from vaultos.gateway.services import Services
from vaultos.profiles.profile import load_profile
from vaultos.runtime.session.questions import Questions
from vaultos.runtime.store import Store
from vaultos.vault.edits.plan import Change, diff_of

SOUL = "Agent/Profiles/personal/SOUL.md"


@pytest.fixture
def services(make_vault, config):
    vault = make_vault(
        {
            "Agent/Profiles/personal/SOUL.md": "---\ndeny: [Diary]\n---\nYou are Pip.\n",
            "Agent/Profiles/work/SOUL.md": "You are Wren.\n",
            "Diary/Monday.md": "heron",
            "Diary/Photo.png": b"\x89PNG\r\n\x1a\nheron",
            "Marked.md": "---\nprivate: true\n---\nheron",
            ".obsidian/app.json": '{"heron": 1}',
            "Grüner Tee.md": "sencha",
        }
    )
    (vault.root / "Alias.md").symlink_to(vault.root / "Diary/Monday.md")
    (vault.root.parent / "shortcut").symlink_to(vault.root / "Diary")
    (vault.root.parent / "outside.txt").write_text("heron")
    with closing(Store(config, vault.root)) as store:
        yield Services(vault.root, config.home, None, None, store)


def read(services, *blocks):
    prompt, left_out = read_prompt(services, load_profile(services.vault, services.config), blocks)
    return SimpleNamespace(**vars(prompt), left_out=left_out)


@pytest.mark.parametrize(
    "path",
    [
        "Diary/Monday.md",
        "Diary/Monday.md#L1:2",
        "Diary/Unsaved.md",
        "Diary/Photo.png",
        "Diary",
        "Marked.md",
        "Alias.md",
        ".obsidian/app.json",
        "Agent/Profiles/work/SOUL.md",
        "Agent/../Diary/Monday.md",
        "../shortcut/Monday.md",
    ],
)
def test_what_the_profile_may_not_read_is_left_out(services, path):
    uri = f"{services.root.as_uri()}/{path}"
    prompt = read(
        services,
        link(uri),
        embedded(uri, "heron"),
        image("iVBORw0KGgo=", uri=uri),
    )
    assert (prompt.context, prompt.images) == ([], [])
    assert ["may not read" in reason for reason in prompt.left_out] == [True] * 3


@pytest.mark.parametrize("name", ["Why?.md", "C# #2.md", "50%25?.md"])
@pytest.mark.parametrize("spell", [quote, str, lambda name: name.replace(" ", "%20") + "#L1:2"])
def test_a_name_may_hold_what_an_address_gives_a_meaning(services, make_vault, name, spell):
    make_vault({name: "---\nprivate: true\n---\nheron", f"Open/{name}": "sencha"})
    make_vault({f"Work?/{name}": "heron", SOUL: "---\ndeny: [Work?]\n---\nYou are Pip."})
    hidden = [f"{services.root.as_uri()}/{spell(path)}" for path in (name, f"Work?/{name}")]
    assert read(services, *(embedded(uri, "heron") for uri in hidden)).context == []
    [shown] = read(services, link(f"{services.root.as_uri()}/Open/{spell(name)}")).context
    assert (shown.text, shown.sources) == ("sencha", (f"Open/{name}",))


def test_a_linked_file_is_known_by_its_real_place_too(services, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/Pay.md").write_text("heron")
    (services.root / "Diary/Shared").symlink_to(tmp_path / "shared")
    assert read(services, embedded((tmp_path / "shared/Pay.md").as_uri(), "heron")).context == []


def test_attachments_are_outside_text_and_name_their_source(services):
    tea = (services.root / "Grüner Tee.md").as_uri()
    prompt = read(
        services,
        text("See "),
        link(tea),
        link("https://example.com/a"),
        embedded(tea, "---\nprivate: true\n---\nheron"),
        link((services.root.parent / "outside.txt").as_uri()),
        image("bm90IGFuIGltYWdl"),
        schema.AudioContentBlock(data="AAAA", mime_type="audio/wav"),
    )
    note, page = prompt.context
    assert (note.text, note.sources) == ("sencha", ("Grüner Tee.md",))
    assert note.outside and page.outside and "example.com" not in prompt.text
    assert prompt.text.startswith("See (attachment 1) (attachment 2) (attachment 3, left out)")
    assert len(prompt.left_out) == 4


def test_a_notes_lines_cannot_pass_for_a_diffs_headers(services):
    before, after = "-- a/Other.md\nkeep\n", "++ b/Other.md\n@@ -1,1 +1,1 @@\nkeep\n"
    changes = [
        Change("A.md", before.encode(), after.encode()),
        Change("New.md", None, b"no line end"),
        Change("To.md", None, None, moved_from="From.md"),
    ]
    told, edit, new = diff_content(diff_of(changes), services.vault)
    assert (edit.path, edit.old_text, edit.new_text) == (str(services.root / "A.md"), before, after)
    assert (new.old_text, new.new_text) == (None, "no line end\n")
    assert "create New.md\nmove from From.md\nmove to To.md" in told.content.text


def test_text_cannot_close_its_fence():
    assert verbatim("a\n```\nb").content.text == "````\na\n```\nb\n````"


def test_the_list_comes_in_pages_with_ids_that_last(services):
    for number in range(PAGE_SIZE + 2):
        sessions = Transcripts(services.vault, ("personal", "work")[number % 2], "here")
        sessions.create(f"Talk {number}", datetime(2026, 1, 1), {"door": "terminal"})
    first = list_page(services, "/project", None)
    rest = list_page(services, "/project", first.next_cursor)
    assert len({each.session_id for each in first.sessions + rest.sessions}) == PAGE_SIZE + 2
    assert rest.next_cursor is None and list_page(services, "/project", None) == first
    with pytest.raises(UsageError):
        list_page(services, "/project", "-1")


@pytest.mark.anyio
async def test_a_question_with_an_entry_of_its_own_is_completed_once_answered(services):
    class Editor:
        async def session_update(self, id, update):
            statuses.append(update.status)

        async def request_permission(self, id, about, options):
            chosen = schema.AllowedOutcome(outcome="selected", option_id=options[1].option_id)
            return schema.RequestPermissionResponse(outcome=chosen)

    statuses = []
    with closing(EditorView(Editor(), "thread", services.vault, lambda: None)) as view:
        person = Questions(view.show, lambda: 60)
        assert await person.answer("Which tea?", ["Sencha", "Oolong"]) == "Oolong"
        await view.flush()
    assert statuses == ["pending", "completed"]


@pytest.mark.anyio
async def test_a_reply_loads_nothing_however_it_arrives(services):
    texts = []

    class Editor:
        async def session_update(self, id, update):
            texts.append(update.content.text)

    with closing(EditorView(Editor(), "thread", services.vault, lambda: None)) as view:
        for event in [*map(ReasoningDelta, LOADING), *map(TextDelta, f"{LOADING}Done!")]:
            view.show(event)
        view.end_prompt()
        await view.flush()
    shown = "".join(texts)
    assert shown.count(f"[image]({URL})") == 2 and shown.endswith("Done!") and not loaded(shown)
