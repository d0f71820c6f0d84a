"""Turns a session's events into the chat's output on a terminal."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from rich.console import RenderableType
from rich.text import Text

from vaultos.agent.events import (
    Notice,
    ReasoningDelta,
    Recalled,
    Retrying,
    TextDelta,
    ToolFinished,
    ToolStarted,
)
from vaultos.agent.messages import Context
from vaultos.cli.chat import render
from vaultos.cli.output import printable
from vaultos.cli.printer import describe_call
from vaultos.errors import describe
from vaultos.runtime.answer import Answer
from vaultos.runtime.session.events import (
    CommandOutput,
    Finished,
    Received,
    SessionEvent,
    TurnEnded,
)
from vaultos.runtime.session.questions import YES, Answered, Question
from vaultos.tools.approval.legible import legible
from vaultos.vault import paths

_MAX_DIFF_LINES = 40
_MAX_ERROR_LENGTH = 300
_MAX_NAMES = 4


class RichView:
    """Renders a session's events as lines above the input.

    A finished block of Markdown is written once, and stays in the terminal's scrollback. Only the
    block that is still streaming is drawn again, as the preview.
    """

    def __init__(self, write: Callable[[str], None], width: Callable[[], int]) -> None:
        self._write, self._width = write, width
        self.activity = "Thinking"
        self._unfinished = ""
        self._cached_preview: tuple[str, int, list[str]] = ("", 0, [])
        self._shown_diff = ""
        self._was_step = False

    def __call__(self, event: SessionEvent) -> None:
        match event:
            case TextDelta(text):
                self.activity = "Writing"
                self._unfinished += printable(text)
                if "\n" in text:
                    finished, self._unfinished = render.split_finished(self._unfinished)
                    self.show(finished)
            case ReasoningDelta():
                self.activity = "Thinking"
            case Recalled(context):
                self._step(f"recalled {_note_names(context) or 'from memory'}")
            case Retrying(reason):
                had_begun, self._unfinished = bool(self._unfinished), ""
                self.note(reason + " The reply starts over." * had_begun, "yellow")
            case ToolStarted(call):
                self.end_block()
                self.activity = "Working"
                self._step(describe_call(call))
            case ToolFinished(_, result, diff):
                self.activity = "Thinking"
                if result.is_error:
                    self._step(result.text[:_MAX_ERROR_LENGTH], "yellow", marker=" ")
                if diff and diff != self._shown_diff:
                    self._print(render.Diff(diff, _MAX_DIFF_LINES), is_step=True)
                self._shown_diff = ""
            case Notice(text):
                self.note(text)
            case Received(text):
                self._echo(text)
            case CommandOutput(text):
                self.show(text)
            case Answered(question, timed_out=True):
                self.note(question.without_answer, "yellow")
            case Answered(question, str(reply)) if question.approval:
                self._step("Allowed." if reply == YES else "Declined.", marker="›")
            case Answered(_, str(reply)):
                self._echo(reply or "(no answer)")
            case TurnEnded(answer):
                self._end_turn(answer)
            case Finished(error=error) if error:
                self._print(render.with_marker("!", describe(error), "red"))

    def preview(self) -> list[str]:
        """The lines of the unfinished block."""
        text, width = self._unfinished, self._width()
        if (text, width) != self._cached_preview[:2]:
            self._cached_preview = text, width, render.to_lines(render.Markdown(text), width)
        return self._cached_preview[2]

    def _end_turn(self, answer: Answer | None) -> None:
        self.end_block()
        self.activity = "Thinking"
        if not answer:
            return
        for warning in answer.warnings:
            self.note(warning, "dim" if answer.ending == "interrupted" else "yellow")
        if count := len({change.path for change in answer.changes}):
            self.note(f"Changed {count} file{'s' * (count > 1)}. /undo takes it back.")

    def show(self, markdown: str) -> None:
        if markdown.strip():
            self._print(render.Markdown(markdown))

    def _echo(self, text: str) -> None:
        self._print(render.with_marker("›", text, "bold", "bold cyan"))

    def note(self, text: str, style: str = "dim") -> None:
        self._print(Text(printable(text), style))

    def _step(self, text: str, style: str = "dim", marker: str = "·") -> None:
        self._print(render.with_marker(marker, text, style), is_step=True)

    def question(self, question: Question) -> None:
        """Show a question. The diff or command of an approval is shown in full, however long."""
        self._print(render.with_marker("?", legible(question.text), "bold", "bold yellow"))
        for number, choice in enumerate(question.choices, 1):
            self._print(render.with_marker(f"  {number}.", legible(choice), "", "dim"), gap=False)
        if not (request := question.approval):
            return
        if request.overview:
            counts = render.with_marker(" ", legible(request.overview))
            self._print(counts, gap=False)
            self._shown_diff = request.detail
            self._print(render.Diff(request.detail))
            # Again, since the diff has pushed them off the screen.
            self._print(render.with_marker("?", legible(question.text), "bold", "bold yellow"))
            self._print(counts, gap=False)
        elif request.is_diff:
            self._shown_diff = request.detail
            self._print(render.Diff(request.detail), gap=False)
        else:
            self._print(render.with_marker(" ", legible(request.detail), "cyan"), gap=False)
        self._print(render.with_marker(" ", legible(request.reason)), gap=False)

    def end_block(self) -> None:
        text, self._unfinished = self._unfinished, ""
        self.show(text)

    def _print(self, renderable: RenderableType, is_step: bool = False, gap: bool = True) -> None:
        """Write a blank line and then the renderable.

        Consecutive steps have no blank line between.
        """
        gap = gap and not (is_step and self._was_step)
        self._was_step = is_step
        lines = render.to_lines(renderable, self._width())
        self._write("\n" * gap + "".join(f"{line}\n" for line in lines))


class ThreadedView:
    """Runs a RichView on a thread, so that a long render holds up neither the keys nor the turn.

    Updates are applied in order. Those that come during a render are rendered together next.
    `write` is called on the event loop, after `preview` and `activity` have been set.
    """

    def __init__(self, write: Callable[[str], None], width: Callable[[], int]) -> None:
        self._write = write
        self._output: list[str] = []
        self._view = RichView(self._output.append, width)
        # Not the default executor, whose threads may all be waiting in tools.
        self._thread = ThreadPoolExecutor(1, "render")
        self._updates: list[Callable[[RichView], None]] = []
        self._written = asyncio.Event()  # set once those updates are on the terminal
        self._task: asyncio.Task[None] | None = None
        self.preview: list[str] = []
        self.activity = self._view.activity

    @property
    def is_busy(self) -> bool:
        return bool(self._task and not self._task.done())

    def update(self, change: Callable[[RichView], None]) -> None:
        self._updates.append(change)
        if not self.is_busy:
            self._task = asyncio.create_task(self._drain())

    def note(self, text: str, style: str = "dim") -> None:
        self.update(lambda view: view.note(text, style))

    def refresh(self) -> None:
        """Render the preview again if the terminal's width has changed."""
        self.update(lambda view: None)

    async def flush(self) -> None:
        """Wait until every update so far has been written."""
        self.refresh()
        await self._written.wait()

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._updates:
            updates, written = self._updates, self._written
            self._updates, self._written = [], asyncio.Event()
            text, self.preview = await loop.run_in_executor(self._thread, self._render, updates)
            self.activity = self._view.activity
            with suppress(OSError):  # the terminal has gone, which also ends the input
                self._write(text)
            written.set()

    def _render(self, updates: list[Callable[[RichView], None]]) -> tuple[str, list[str]]:
        """The text to print, and the preview. An update that fails is shown as an error."""
        for change in updates:
            try:
                change(self._view)
            except Exception as error:
                self._view.note(describe(error), "red")
        text, preview = "".join(self._output), []
        self._output.clear()
        with suppress(Exception):  # it is reported when the block is finished and fails again
            preview = self._view.preview()
        return text, preview


def _note_names(recalled: Sequence[Context]) -> str:
    found = (paths.name_of(path) for item in recalled for path in item.sources)
    names = list(dict.fromkeys(map(paths.without_md, found)))
    more = len(names) - _MAX_NAMES
    return ", ".join(names[:_MAX_NAMES]) + f" and {more} more" * (more > 0)
