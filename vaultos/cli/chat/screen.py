"""The chat on a terminal. The input stays at the bottom, open for typing during a turn."""

import asyncio
import io
import logging
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.renderer import CPR_Support
from prompt_toolkit.styles import Style

from vaultos.cli.agent import chat_commands
from vaultos.cli.chat.completion import ChatCompleter, PrivateHistory
from vaultos.cli.chat.view import ThreadedView
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import code
from vaultos.runtime.commands.conversation import recap
from vaultos.runtime.commands.table import is_command, split_command
from vaultos.runtime.handover import DirectHandovers
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.events import SessionEvent
from vaultos.runtime.session.questions import NO, Answered, Asked, Question
from vaultos.runtime.session.session import Session
from vaultos.runtime.session.user_input import UserInput
from vaultos.vault.paths import title_of

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME_SECONDS = 0.08
_PAUSE_SECONDS = 1.0  # without a key, before a question takes the input from a draft
_RESERVED_ROWS = 8  # kept free of the preview, for the input and the status line
_STYLE = Style.from_dict(
    {
        "prompt": "bold ansicyan",
        "question": "bold ansiyellow",
        "quiet": "ansibrightblack",
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion.current": "bg:default fg:ansicyan bold noreverse",
        "completion-menu.meta.completion": "bg:default fg:ansibrightblack",
        "completion-menu.meta.completion.current": "bg:default fg:ansicyan",
        "scrollbar.background": "bg:default",
        "scrollbar.button": "bg:default",
    }
)
_KEY_HELP = (
    "Alt+Enter or Ctrl+J starts a new line, and [[ completes a note. "
    "Type during a turn to steer it. Ctrl+C stops a turn, and Ctrl+D leaves."
)


class Screen:
    """The chat's prompt_toolkit application: the input, the status line and the key bindings.

    The agent's questions are answered in the same input.
    """

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.view = ThreadedView(self._write, lambda: self.app.output.get_size().columns - 1)
        commands = chat_commands(agent, self._leave)
        self.session = Session(agent, self._on_event, commands=commands, attended=True)
        agent.handovers = DirectHandovers(agent, self._on_event)
        self._asking: asyncio.Task[None] | None = None
        self._question: Question | None = None  # set while the input is for its answer
        self._draft = Document()
        self._last_key = 0.0
        self._hint = ""
        self._shows_work = False  # in the last frame; a quick command can end before the next
        self.input = Buffer(
            history=PrivateHistory(agent),
            completer=ThreadedCompleter(ChatCompleter(agent, commands)),
            complete_while_typing=True,
            on_text_changed=self._on_key,
        )
        self.app: Application[None] = Application(
            self._layout(),
            _STYLE,
            key_bindings=self._key_bindings(),
            erase_when_done=True,
            min_redraw_interval=_FRAME_SECONDS / 4,
        )
        # The layout takes only the rows that it needs, so it never asks where the cursor is.
        self.app.renderer.cpr_support = CPR_Support.NOT_SUPPORTED

    async def run(self) -> None:
        agent, view = self.agent, self.view
        view.update(lambda rich: rich.show(f"**vaultos** in {code(agent.vault.root.name)}"))
        view.note(_KEY_HELP)
        if agent.session:
            view.update(lambda rich: rich.show(recap(agent)))
        if not agent.model_name:
            view.note("No model is set, so questions get passages. /model sets one.", "yellow")
        await view.flush()
        animation = asyncio.create_task(self._animate())
        captured = _CapturedOutput(view.note, sys.stderr.fileno())
        try:
            with (
                redirect_stdout(captured),
                redirect_stderr(captured),
                _each_warning_once(),
                suppress(EOFError),
            ):
                await self.app.run_async(set_exception_handler=False)
        finally:
            animation.cancel()
            self.session.stop()
            await self.session.wait()
        if agent.session:
            resume = f"vaultos chat --continue --profile {shlex.quote(agent.profile.name)}"
            view.note(f"Saved as {title_of(agent.session)}.\nTo go on: {resume}")
        await view.flush()

    def _on_event(self, event: SessionEvent) -> None:
        if isinstance(event, Asked):
            self._asking = asyncio.create_task(self._ask(event.question))
        elif isinstance(event, Answered) and self._asking:
            self._asking.cancel()
            if self._question:
                self._question = None
                if event.timed_out and self.input.text:  # half an answer can become a message
                    self._draft = Document(f"{self._draft.text}\n{self.input.text}".lstrip("\n"))
                self.input.reset(self._draft)
        self.view.update(lambda rich: rich(event))

    async def _ask(self, question: Question) -> None:
        """Show a question, and then give it the input.

        A draft that was being typed is no answer. It is put aside, and comes back afterwards.
        """
        await self._wait_for_pause()
        self.view.update(lambda rich: rich.question(question))
        await self.view.flush()
        await self._wait_for_pause()  # typing may have begun during the render
        self._question, self._draft = question, self.input.document
        self.input.reset()
        self.app.invalidate()

    async def _wait_for_pause(self) -> None:
        while self.input.text and time.monotonic() - self._last_key < _PAUSE_SECONDS:
            await asyncio.sleep(_FRAME_SECONDS)

    def _answer(self, question: Question, typed: str) -> None:
        reply = question.read(typed)
        is_instruction = bool(question.approval and typed.strip() and not reply)
        if question.answer(reply or NO * bool(question.approval)) and is_instruction:
            self._submit(typed.strip())  # the text says what to do instead

    async def _run_or_answer(self, question: Question, typed: str) -> None:
        """Handle "/word" at a question. Only the disk can tell a command from a path."""
        if await asyncio.to_thread(is_command, self.agent, typed, self.session.commands):
            self._submit(typed.strip("\n").rstrip())
        else:
            self._answer(question, typed)

    def _submit(self, text: str) -> None:
        was_working = self.session.working
        text = "/quit" if text.lower() in ("exit", "quit") else text
        taken = self.session.send(UserInput(Prompt(text)))
        if taken == "steering":
            self._hint = "the agent reads that at its next step"
        elif taken == "queued" and was_working:
            self._hint = "that waits its turn"

    def _key_bindings(self) -> KeyBindings:
        keys, buffer = KeyBindings(), self.input

        @keys.add("enter")
        def send(event: KeyPressEvent) -> None:
            chosen = buffer.complete_state and buffer.complete_state.current_completion
            text = buffer.text.encode(errors="replace").decode()
            if chosen and not chosen.text.startswith("/"):
                buffer.complete_state = None
            elif buffer.document.is_cursor_at_the_end and text.endswith("\\"):
                buffer.document = Document(buffer.text[:-1] + "\n")
            elif self._question and split_command(text)[0]:
                buffer.reset(append_to_history=True)
                event.app.create_background_task(self._run_or_answer(self._question, text))
            elif self._question:
                self._answer(self._question, text)
            elif text.strip():
                buffer.reset(append_to_history=True)
                self._submit(text.strip("\n").rstrip())

        @keys.add("escape", "enter")
        @keys.add("c-j")
        def new_line(event: KeyPressEvent) -> None:
            buffer.insert_text("\n")

        @keys.add("c-c")
        @keys.add("<sigint>")
        def interrupt(event: KeyPressEvent) -> None:
            if self.session.working:
                self.session.stop()
            elif buffer.text:
                buffer.reset(append_to_history=True)  # Up brings it back
            elif not self.session.stop():
                self._hint = "Ctrl+D or /quit leaves"

        @keys.add("c-d", filter=Condition(lambda: not buffer.text))
        def leave(event: KeyPressEvent) -> None:
            self._leave()

        @keys.add("c-z")
        def suspend(event: KeyPressEvent) -> None:
            event.app.suspend_to_background()

        return keys

    def _layout(self) -> Layout:
        def prefix(line: int, wraps: int) -> StyleAndTextTuples:
            if line or wraps:
                return [("", "  ")]
            return [("class:question" if self._question else "class:prompt", "› ")]

        def text(content: Callable[[], ANSI | StyleAndTextTuples]) -> Window:
            return Window(FormattedTextControl(content), dont_extend_height=True)

        input_window = Window(
            BufferControl(self.input),
            wrap_lines=True,
            get_line_prefix=prefix,
            dont_extend_height=True,
        )
        rows = [
            text(self._above_input),
            input_window,
            CompletionsMenu(max_height=8),
            text(self._status),
        ]
        return Layout(HSplit(rows), input_window)

    def _above_input(self) -> ANSI:
        rows = max(self.app.output.get_size().rows - _RESERVED_ROWS, 1)
        lines = self.view.preview[-rows:]
        lines = ["", *lines, ""] if lines else [""]
        if self._question:
            lines.append(f"\x1b[1;33m{_prompt_for(self._question)}\x1b[0m")
        elif self.session.working:
            frame = _SPINNER[int(time.monotonic() / _FRAME_SECONDS) % len(_SPINNER)]
            lines.append(f"\x1b[36m{frame}\x1b[90m {self.view.activity}\x1b[0m")
        return ANSI("\n".join(lines))

    def _status(self) -> StyleAndTextTuples:
        self._shows_work = self.session.working or (self._shows_work and self.view.is_busy)
        hint = "Ctrl+C stops" if self._shows_work else "/help"
        parts = [self.agent.profile.name, self.agent.model_name or "no model", hint]
        return [("class:quiet", f"  {self._hint or ' · '.join(parts)}")]

    async def _animate(self) -> None:
        while True:
            if self._shows_work and not self.session.working:
                self._hint = ""
            if self._shows_work or self.session.working:
                self.app.invalidate()
            if self.view.preview and not self.view.is_busy:
                self.view.refresh()
            await asyncio.sleep(_FRAME_SECONDS)

    def _write(self, text: str) -> None:
        """Print above the input, and draw again. prompt_toolkit's own way of doing so leaves raw
        mode, where keys would echo.
        """
        output = self.app.output
        if text and self.app.is_running and not self.app.is_done:
            self.app.renderer.erase()
            output.enable_bracketed_paste()
        output.write_raw(text)
        output.flush()
        self.app.invalidate()

    def _on_key(self, buffer: Buffer) -> None:
        self._last_key, self._hint = time.monotonic(), ""

    def _leave(self) -> None:
        if self.app.is_running and not self.app.is_done:
            self.app.exit()


def _prompt_for(question: Question) -> str:
    if question.approval:
        return "Allow this? [y/N] "
    return "A number, or your answer: " if question.choices else "Your answer: "


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """Drop a logged warning that was shown before, as each turn may log the same ones."""
    shown: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        if (message := record.getMessage()) in shown:
            return False
        shown.add(message)
        return True

    handlers = list(logging.getLogger("vaultos").handlers)
    for handler in handlers:
        handler.addFilter(is_new)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(is_new)


class _CapturedOutput(io.TextIOBase):
    """Stands in for stdout and stderr, and shows what any thread prints above the input."""

    def __init__(self, show: Callable[[str], None], descriptor: int) -> None:
        self._show, self._descriptor = show, descriptor
        self._loop = asyncio.get_running_loop()
        self._rest = ""

    def write(self, text: str) -> int:
        lines, _, self._rest = (self._rest + text).rpartition("\n")
        if lines.strip() and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._show, lines)
        return len(text)

    def fileno(self) -> int:
        return self._descriptor
