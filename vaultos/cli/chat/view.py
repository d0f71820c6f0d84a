"""What the screen shows of a conversation. Finished blocks are printed once, and stay in the
terminal's scrollback; only the block that is still arriving is drawn again."""

from collections.abc import Callable, Sequence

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

_DIFF_LINES = 40
_ERROR_LENGTH = 300
_MOST_NAMES = 4


class RichView:
    """Renders a session's events as lines above the input."""

    def __init__(self, write: Callable[[str], None], width: Callable[[], int]) -> None:
        self._write, self._width = write, width
        self.activity = "Thinking"
        self._arriving = ""
        self._drawn: tuple[str, int, list[str]] = ("", 0, [])
        self._shown_diff = ""
        self._was_step = False

    def __call__(self, event: SessionEvent) -> None:
        match event:
            case TextDelta(text):
                self.activity = "Writing"
                self._arriving += printable(text)
                if "\n" in text:
                    finished, self._arriving = render.split_finished(self._arriving)
                    self.show(finished)
            case ReasoningDelta():
                self.activity = "Thinking"
            case Recalled(context):
                self.step(f"recalled {_names(context) or 'from memory'}")
            case Retrying(reason):
                had_begun, self._arriving = bool(self._arriving), ""
                self.note(reason + " The reply starts over." * had_begun, "yellow")
            case ToolStarted(call):
                self.end_line()
                self.activity = "Working"
                self.step(describe_call(call))
            case ToolFinished(_, result, diff):
                self.activity = "Thinking"
                if result.is_error:
                    self.step(result.text[:_ERROR_LENGTH], "yellow", mark=" ")
                if diff and diff != self._shown_diff:
                    self._print(render.Diff(diff, _DIFF_LINES), is_step=True)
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
                self.step("Allowed." if reply == YES else "Declined.", mark="›")
            case Answered(_, str(reply)):
                self._echo(reply or "(no answer)")
            case TurnEnded(answer):
                self._end_turn(answer)
            case Finished(error=error) if error:
                self._print(render.marked("!", describe(error), "red"))

    def arriving(self) -> list[str]:
        """The lines of the unfinished block."""
        text, width = self._arriving, self._width()
        if (text, width) != self._drawn[:2]:
            self._drawn = text, width, render.to_lines(render.Markdown(text), width)
        return self._drawn[2]

    def _end_turn(self, answer: Answer | None) -> None:
        self.end_line()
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
        self._print(render.marked("›", text, "bold", "bold cyan"))

    def note(self, text: str, style: str = "dim") -> None:
        self._print(Text(printable(text), style))

    def step(self, text: str, style: str = "dim", mark: str = "·") -> None:
        self._print(render.marked(mark, text, style), is_step=True)

    def question(self, question: Question) -> None:
        """An approval is shown in full, however long."""
        self._print(render.marked("?", legible(question.text), "bold", "bold yellow"))
        for number, choice in enumerate(question.choices, 1):
            self._print(render.marked(f"  {number}.", legible(choice), "", "dim"), gap=False)
        if not (request := question.approval):
            return
        if request.is_diff:
            self._shown_diff = request.detail
            self._print(render.Diff(request.detail), gap=False)
        else:
            self._print(render.marked(" ", legible(request.detail), "cyan"), gap=False)
        self._print(render.marked(" ", legible(request.reason)), gap=False)

    def end_line(self) -> None:
        text, self._arriving = self._arriving, ""
        self.show(text)

    def _print(self, renderable: RenderableType, is_step: bool = False, gap: bool = True) -> None:
        """A blank line comes first, except between steps."""
        gap = gap and not (is_step and self._was_step)
        self._was_step = is_step
        lines = render.to_lines(renderable, self._width())
        self._write("\n" * gap + "".join(f"{line}\n" for line in lines))


def _names(recalled: Sequence[Context]) -> str:
    found = (paths.name_of(path) for item in recalled for path in item.sources)
    names = list(dict.fromkeys(map(paths.without_md, found)))
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more} more" * (more > 0)
