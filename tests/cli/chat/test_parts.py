import asyncio
import re
import threading

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput
from rich.cells import cell_len

from tests.polling import until
from tests.runtime.conftest import NOTES, SOUL
from vaultos.agent.events import Notice, TextDelta, ToolFinished, ToolStarted
from vaultos.agent.messages import ToolCall, ToolResult
from vaultos.agent.protocols import Approval
from vaultos.cli.chat.completion import ChatCompleter
from vaultos.cli.chat.screen import Screen
from vaultos.cli.chat.view import RichView, ThreadedView
from vaultos.errors import VaultosError
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import Command
from vaultos.runtime.commands.table import commands_of
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.events import Finished
from vaultos.runtime.session.questions import Question
from vaultos.runtime.session.user_input import UserInput

pytestmark = pytest.mark.anyio

REPLY = """\
# Title

One <b>line</b>
and 乌龙茶 [another](https://example.com/a).

1. First

2. Second
   - nested

| Month | Remark |
|---|---|
| October | supercalifragilistic |

```python
x = 1

y = 2  # a comment that is longer than a narrow terminal is wide
```
Last"""


class Page:
    def __init__(self, width=80):
        self.written = []
        self.view = RichView(self.written.append, lambda: width)

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;]*m", "", "".join(self.written))


@pytest.mark.parametrize("width", [24, 80])
def test_a_streamed_reply_looks_like_a_whole_one_and_loses_nothing(width):
    whole, streamed = Page(width), Page(width)
    whole.view.show(REPLY)
    for character in REPLY:
        streamed.view(TextDelta(character))
    assert "Second" in streamed.text and "Last" in streamed.view.preview()
    streamed.view.end_block()
    assert streamed.text.split() == whole.text.split()
    assert max(map(cell_len, whole.text.splitlines())) <= width
    squeezed = "".join(whole.text.split())
    for part in ("<b>line</b>", "example.com/a", "supercalifragilistic", "terminaliswide"):
        assert part in squeezed


async def test_no_control_code_gets_through():
    page = Page()
    text = "a\x1b]0;x\x07\x9b2J\r &#13; &#12; <http://a.b/%1B%07> [bold]b[/]"
    call = ToolCall("1", text, "{")
    for event in (
        TextDelta(text),
        ToolStarted(call),
        ToolFinished(call, ToolResult("1", "", text, True), f"+{text}"),
        Notice(text),
    ):
        page.view(event)
    page.view.question(Question(text, approval=Approval("command", text, "echo \u202eolleh", text)))
    page.view.question(Question(text, [text]))
    page.view(Finished([], error=VaultosError(text)))
    assert page.text.replace("\n", "").isprintable()
    assert "echo <U+202E>olleh" in page.text and "[bold]b[/]" in page.text


async def test_an_approval_shows_all_of_a_long_diff():
    page, diff = Page(), "".join(f"-line {n}\n" for n in range(100))
    page.view(ToolFinished(ToolCall("1", "t", ""), ToolResult("1", "t", ""), diff))
    assert "60 more lines" in page.text and "line 99" not in page.text
    page.view.question(Question("Delete", approval=Approval("change", "Delete", "Why", diff)))
    assert "line 99" in page.text


async def test_the_counts_of_a_change_to_many_notes_stand_before_and_after_its_diff():
    page, request = Page(), Approval("change", "Rename", "Why", "-#work\n+#job\n", "33 files")
    page.view.question(Question("Rename", approval=request))
    assert page.text.index("33 files") < page.text.index("+#job") < page.text.rindex("33 files")


async def test_completion_keeps_to_the_scope(make_vault):
    files = {
        **NOTES,
        SOUL: "---\ndeny: [Journal]\n---\n",
        "Journal/Tears.md": "",
        "Teal.md": "---\nprivate: true\n---\n# Secret",
        "Shop/Green tea.md": "",
        "Agent/Profiles/ceo/SOUL.md": "",
        "Agent/Profiles/ceo/Memory/Team.md": "",
    }
    async with Agent(make_vault(files).root) as agent:
        completer = ChatCompleter(agent, commands_of(agent.extensions))

        def offered(before, after=""):
            document = Document(before + after, len(before))
            return [found.text for found in completer.get_completions(document, CompleteEvent())]

        assert offered("See [[tea") == ["[[Tea]]", "[[Green tea]]"]
        assert offered("[[green", "]]") == ["[[Green tea"]
        assert offered("[[Tea#br") == ["[[Tea#Brew]]"]
        assert offered("[[Teal#") == offered("[[Tea]] and") == offered("a /re") == []
        assert offered("/re")[:2] == ["/resume", "/retry"] and offered("/profile c") == ["ceo"]


async def test_a_command_quicker_than_a_frame_leaves_no_spinner(make_vault, model):
    ran = asyncio.Event()

    def drawn():
        rows = screen.app.renderer.last_rendered_screen
        cells = (cell for row in rows.data_buffer.values() for cell in row.values()) if rows else ()
        return "".join(cell.char for cell in cells)

    async def quick(call):
        screen.app._redraw()  # as a frame that falls just now would
        assert "Ctrl+C stops" in drawn()
        ran.set()
        return ""

    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        async with Agent(make_vault(NOTES).root) as agent:
            screen = Screen(agent)
            screen.session.commands["quick"] = Command("quick", "", quick)
            running = asyncio.create_task(screen.run())
            await until(lambda: "/help" in drawn())
            screen.session.send(UserInput(Prompt("/quick")))
            await until(lambda: ran.is_set() and "/help" in drawn())
            keys.send_text("\x04")
            await running


async def test_the_loop_runs_during_a_render_and_output_keeps_its_order():
    written, started, release = [], threading.Event(), threading.Event()
    view = ThreadedView(written.append, lambda: 80)

    def slow(rich):
        started.set()
        release.wait(10)
        rich.note("first")

    def failing(rich):
        raise VaultosError("second")

    view.update(slow)
    await until(started.is_set)
    view.update(failing)
    view.update(lambda rich: rich(TextDelta("third\n\nfourth\n")))
    assert view.is_busy and not written
    release.set()
    await view.flush()
    assert re.findall("first|second|third|fourth", "".join(written)) == ["first", "second", "third"]
    assert view.preview == ["fourth"]


async def test_a_question_takes_no_answer_until_it_is_shown(make_vault, model):
    release, started = threading.Event(), threading.Event()
    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        async with Agent(make_vault(NOTES).root) as agent:
            screen, answers = Screen(agent), []

            async def ask(call):
                screen.view.update(lambda rich: (started.set(), release.wait(10)))
                answers.append(await call.agent.person.answer("Where to?", ()))
                return ""

            screen.session.commands["where"] = Command("where", "", ask)
            running = asyncio.create_task(screen.run())
            keys.send_text("/where\r")
            await until(lambda: started.is_set() and screen.session.question)
            keys.send_text("a draft")
            await until(lambda: screen.input.text == "a draft")
            release.set()
            await until(lambda: not screen.input.text)
            keys.send_text("/tmp will do\r")  # a path, and so no command
            await until(lambda: answers and screen.input.text == "a draft")
            assert answers == ["/tmp will do"]
            screen.app.exit()
            await running
