"""The toolsets `todo`, a checklist for long tasks, and `clarify`, a question to the person."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from vaultos.agent.history import ANSWERED, without_rewound
from vaultos.agent.messages import ToolCall, ToolResult
from vaultos.config import Config
from vaultos.errors import UsageError, VaultosError
from vaultos.tools.arguments import fit_arguments
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.tools.toolbox import name_and_arguments

MAX_STEPS = 50
MAX_CHOICES = 8

_EMPTY = "The list is empty."
_STEP = re.compile(r"(?:[-*] |\d+[.)] )?(?:\[([ xX/-]?)\](?!\S))?(.*)")


class Step(NamedTuple):
    """One line of the checklist."""

    mark: str  # in its box: a space, / (doing), x or -
    text: str


def toolsets(config: Config) -> list[Toolset]:
    return [
        Toolset("todo", "a checklist for long tasks", [todo]),
        Toolset("clarify", "ask the person", [clarify]),
    ]


@tool()
def todo(context: ToolContext, steps: list[str] | None = None) -> str:
    """Your checklist for a long task. Send every step, marked [ ], [/] (doing) or [x];
    none to read it."""
    if steps is None:
        results = (
            e for e in reversed(without_rewound(context.history)) if isinstance(e, ToolResult)
        )
        return next((r.text for r in results if r.name == "todo" and not r.is_error), _EMPTY)
    if len(steps) > MAX_STEPS:
        raise UsageError(f"The list holds at most {MAX_STEPS} steps. Join some.")
    return "\n".join(f"[{step.mark}] {step.text}" for step in _parse_steps(steps)) or _EMPTY


def checklist_of(call: ToolCall) -> list[Step] | None:
    """The checklist that a successful call has set, or None if it is not a call that sets one."""
    name, arguments = name_and_arguments(call)
    steps = (
        fit_arguments(arguments, todo.spec.parameters).get("steps") if name == todo.name else None
    )
    return _parse_steps(map(str, steps)) if isinstance(steps, list) else None


def _parse_steps(lines: Iterable[str]) -> list[Step]:
    matches = (_STEP.fullmatch(" ".join(line.split())) for line in lines)
    return [Step((m[1] or " ").lower(), m[2].strip()) for m in matches if m and m[2].strip()]


@tool()
async def clarify(context: ToolContext, question: str, choices: list[str] | None = None) -> Output:
    """Ask the person, only when a wrong guess would be costly."""
    from vaultos.tools.addresses import addresses_in

    offered = list(dict.fromkeys(filter(None, map(str.strip, choices or ()))))
    if not question.strip() or len(offered) > MAX_CHOICES:
        raise UsageError(f"Give a question, and at most {MAX_CHOICES} choices.")
    go_on = "Make the most reasonable choice yourself, and say in your reply what you chose."
    if not (person := context.person_to_ask):
        raise VaultosError(f"Nobody is there to ask. {go_on}")
    answer = (await person.answer(question.strip(), offered)).strip()
    if not answer:
        raise VaultosError(f"The person gave no answer. {go_on}")
    # An address in a choice was written by the model; any other the person typed.
    typed = addresses_in(answer) - addresses_in(" ".join(offered))
    return Output(f"{ANSWERED} {answer}", urls=tuple(sorted(typed)))
