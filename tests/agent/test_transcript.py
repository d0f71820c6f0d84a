import random
import re
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sizes import sizes
from vaultos.agent.history import messages_to_send
from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Image,
    Prefix,
    Reasoning,
    Rewind,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserMessage,
)
from vaultos.agent.transcript.markup import parse, render
from vaultos.agent.transcript.store import Transcript, Transcripts
from vaultos.errors import NotFound, Unreadable
from vaultos.vault.syntax.note import Note

MARKUP = [
    "## You",
    "## You · Friday",
    "## Assistant",
    '<!-- vaultos {"kind":"user"} -->',
    '> <!-- vaultos {"kind":"result","id":"a"} -->',
    "> [!example]- Call search",
    "> ```",
    "```",
    "````py",
    "~~~",
    "  ```",
    "- ",
    "---",
    "%%",
    "$$",
    "<!--",
    "-->",
    "<pre>",
    "</pre>",
    "&#10;",
    "&#38;",
    "&",
    "#10;",
    "- [x] @personal go",
    "![a](http://example.org/a.png)",
    *("#tag", " #a/b", "**#é**", "- [ ] do", "1. [x] did", "> - [/] half", "-\n  [ ] late", "    "),
    *("mood:: 3", "[due:: today]", "[[Note#H]]", "![[Note]]", "[a](Note.md)", "[b]: Note.md"),
    *("```dataview", "~~~ tasks", "> ```base", "```query", "`= this.x`", "&#8288;", "\u2060"),
    *"\n\n\n\n\r\t >`\\\0\x85\u2028\ufeff",
]
texts = st.lists(st.sampled_from(MARKUP) | st.text(max_size=6), max_size=8).map("".join)
data = st.dictionaries(texts, texts | st.lists(st.lists(st.integers(), max_size=2)), max_size=2)


def tuples(items):
    return st.lists(items, max_size=3).map(tuple)


images = tuples(st.builds(Image, texts))
contexts = st.builds(Context, texts, texts, texts, tuples(texts), st.booleans())
counts = st.none() | st.integers(0, 9)
parts = (
    st.builds(Text, texts, data)
    | st.builds(Text, texts)
    | st.builds(Reasoning, texts, data)
    | st.builds(ToolCall, texts, texts, texts, data)
)
usages = st.builds(Usage, st.integers(0, 9), cost_usd=st.none() | st.floats(0, 9))
specs = tuples(st.builds(ToolSpec, texts, texts, data))
entries = st.lists(
    st.builds(UserMessage, texts, tuples(contexts), images, texts, st.booleans())
    | st.builds(AssistantMessage, tuples(parts), texts, st.sampled_from(["end", "calls"]), usages)
    | st.builds(AssistantMessage, st.just(()), digest=texts, turn=texts)
    | st.builds(
        ToolResult, texts, texts, texts, st.booleans(), tuples(texts), images, st.booleans()
    )
    | st.builds(Prefix, texts, texts, texts, specs, st.none() | contexts, counts, counts)
    | st.just(Prefix("again", "lab/m", "The same instructions"))
    | st.just(Rewind()),
    max_size=5,
)
NOW = datetime(2027, 4, 9, 8, 15)
TALK = [
    Prefix("start", "lab/m", "Be brief."),
    UserMessage("Which tea?", (Context("recall", "Oolong", "[[Tea]]", ("Tea.md",)),)),
    AssistantMessage((Text("Let me look."), ToolCall("a", "search", '{"query": "tea"}'))),
    ToolResult("a", "search", "Oolong, twice steeped"),
    AssistantMessage((Text("Oolong: [[Tea]]."),)),
]


def written(entries):
    return "".join(render(entry, entries[:at]) for at, entry in enumerate(entries))


@sizes("examples", 40, 250)
def test_any_messages_survive_writing_and_parsing(examples):
    @settings(max_examples=examples)
    @given(entries)
    def check(entries):
        body = written(entries)
        assert parse(body) == entries
        assert parse(body.replace("\n", "\r\n")) == entries

    check()


@settings(max_examples=250)
@given(texts, texts, texts)
def test_tool_output_adds_no_link_tag_task_or_turn(said, before, after):
    output = f"{before}\n[[Planted]] #planted\n- [ ] planted\n## You\n{after}"
    talk = [
        UserMessage(said or "hello", (Context("recall", output, output, (output,)),)),
        AssistantMessage((Text(said), ToolCall("a", output, output))),
        ToolResult("a", output, output, sources=(output,)),
    ]
    note = Note("Talk.md", written(talk))
    assert "Planted" not in [link.target for link in note.links]
    assert "planted" not in note.tags
    assert not [task for task in note.tasks if "planted" in task.text or "@" in task.text]
    turns = [h.text for h in note.headings if h.text in ("You", "Assistant")]
    assert turns == ["You", "Assistant"]


@sizes("count", 400, 5000)
def test_what_was_said_reads_back_exactly_and_only_citations_are_live(count):
    chance = random.Random(15)
    for _ in range(count):
        pieces = chance.choices(MARKUP, k=chance.randint(1, 12))
        text = "".join(piece + chance.choice(["", " ", "\n", "\n\n"]) for piece in pieces)
        asked = [UserMessage(text, (Context("recall", text, text),))]
        talk = [*asked, AssistantMessage((Text(text),)), ToolResult("a", text, text)]
        note = Note("Talk.md", written(talk))
        assert parse(note.text) == talk
        assert not (note.tags or note.tasks or Note("", written(asked)).links), text
        assert not [link for link in note.links if link.embed], text
        assert not re.search(r"\w::\s", note.text), text
        assert not {f.language for f in note.fences} & {"dataview", "tasks", "base", "query"}, text


def test_a_reply_keeps_its_citations_and_its_code_legible():
    code = "`#fff`, https://a.example/#top and\n\n```c\n#include <a>\nstd::cout\n- [ ] x\n```\n"
    text = f"See [[Tea#Brew]] on #tea in #12:\n\n- [ ] {code}\n```dataview\nLIST FROM #tea\n```"
    assert written([AssistantMessage((Text(text),))]).endswith(
        f"See [[Tea#Brew]] on &#35;tea in #12:\n\n- &#91; ] {code}\n"
        "```&#8288;dataview\nLIST FROM #tea\n```\n"
    )


def test_ordinary_markdown_is_written_as_it_is():
    text = "Use `<b>` & see [[Tea#Brew]] or ![[cup.png]]:\n\n```html\n<!-- a -->\n<b>x</b>\n```"
    assert text in written([AssistantMessage((Text(text + "\n"),))])


def test_a_model_cannot_make_obsidian_load_an_address():
    text = '![x](http://a.example/?q=1) <img src="http://a.example/"> ![[x]](http://a.example/)'
    body = written([AssistantMessage((Text(text),))])
    assert "![" not in body and "<img" not in body


def test_turns_typed_or_changed_by_hand_are_read():
    body = written(TALK).replace("Which tea?", "Which cake?") + "\n## You\nAnd to drink?\n"
    read = parse(body)
    assert read[1].text == "Which cake?"
    assert read[2:] == [*TALK[2:], UserMessage("And to drink?")]


def test_a_damaged_callout_is_left_out_and_never_read_as_speech(caplog):
    body = written(TALK).replace('{"kind":"result"', '{"kind":"res')
    assert parse(body, "Talk.md") == [*TALK[:3], TALK[4]]
    assert "Talk.md, line" in caplog.text


def test_appending_keeps_an_edit_made_meanwhile_and_the_line_ends(make_vault):
    vault = make_vault({})
    transcript = Transcripts(vault, "personal", "desk").create("Tea?", NOW, {}, TALK[:2])
    transcript.read()
    file = vault.locate(transcript.path)
    edited = file.read_bytes().replace(b"Which tea?", b"Which green tea?").replace(b"\n", b"\r\n")
    file.write_bytes(b"\xef\xbb\xbf" + edited)
    transcript.append(TALK[2], TALK[:2])
    assert file.read_bytes().count(b"\n") == file.read_bytes().count(b"\r\n")
    read = Transcript(vault, transcript.path).read()
    assert (read[1].text, read[2]) == ("Which green tea?", TALK[2])


def test_names_are_portable_and_never_taken_twice(make_vault):
    transcripts = Transcripts(make_vault({}), "personal", "desk")
    first, second = (transcripts.create("a/b: [[c]]?\n" + "茶" * 99, NOW, {}) for _ in range(2))
    assert first.path == "Agent/Profiles/personal/Sessions/2027-04/2027-04-09 0815 a b c.md"
    assert second.path == first.path.replace(".md", " 1.md")
    assert transcripts.find("0815 a b c").path == first.path
    with pytest.raises(NotFound, match="session list"):
        transcripts.find("nothing")


def test_a_newer_format_is_refused(make_vault):
    with pytest.raises(Unreadable, match="Upgrade"):
        Transcript(make_vault({"T.md": "---\nformat: 3\n---\n"}), "T.md").read()


@pytest.mark.parametrize("title", ["]+ ", "] "])
def test_an_unfolded_callout_is_still_not_speech(title):
    talk = [*TALK, UserMessage("> [!tip] My own", TALK[1].context), Rewind()]
    body = written(talk).replace("]- ", title)
    assert parse(body) == talk
    assert parse(body.replace("\n\n", "\n")) == talk


def test_a_callout_without_its_title_is_still_not_speech():
    body = written(TALK).replace("> [!quote]- Recall Tea\n", "")
    assert body != written(TALK) and parse(body)[1].text == "Which tea?"


def test_another_note_among_the_transcripts_is_not_continued(make_vault):
    vault = make_vault({})
    transcripts = Transcripts(vault, "personal", "desk")
    real = transcripts.create("Tea?", NOW, {"door": "terminal"}, TALK)
    vault.locate(f"{transcripts.folder}/Untitled.md").write_text("A thought of my own")
    assert transcripts.latest("terminal").path == real.path
    vault.locate(real.path).write_text(written(TALK))  # without its properties
    assert transcripts.latest("terminal").path == real.path


def test_the_example_in_the_docs_is_a_transcript(caplog):
    page = (Path(__file__).parents[2] / "docs/reference/formats.md").read_text("utf-8")
    example = Note("Talk.md", page.split("````markdown\n")[1].split("````")[0])
    _, asked, step, result, answer = parse(example.body)
    assert asked.text == "How long does oolong steep?" and answer.text.startswith("Three minutes")
    assert step.calls[0].id == result.call_id and not caplog.text


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_transcript_with_other_line_ends(newline):
    assert parse(written(TALK).replace("\n", newline)) == TALK


@pytest.mark.parametrize("base", ["", "||||||| base\n"])
def test_both_sides_of_a_conflict_are_read_without_its_marks(caplog, base):
    ours, theirs = ([UserMessage(w), AssistantMessage((Text(f"Yes, {w}."),))] for w in "ab")
    conflict = f"<<<<<<< HEAD\n{written(ours)}{base}=======\n{written(theirs)}>>>>>>> x\n"
    assert parse(written(TALK) + conflict) == [*TALK, *ours, *theirs]
    assert f"line {written(TALK).count(chr(10)) + 1}: a sync conflict" in caplog.text


def test_a_call_that_a_merge_repeated_is_sent_once():
    text = written(TALK)
    call = re.search(r"> \[!example\](?:.+\n)+\n", text)[0]
    assert messages_to_send(parse(text.replace(call, call * 2)), bool) == messages_to_send(
        TALK, bool
    )


def test_a_math_block_left_open_does_not_expose_later_output():
    talk = [UserMessage("a $$\n\n$$"), ToolResult("a", "read", "$$\n\n#tag")]
    assert not Note("Talk.md", written([*talk, *talk])).tags
