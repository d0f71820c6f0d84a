"""The toolset `delegate`, which hands a task to another agent. The runtime starts that agent."""

from vaultos.config import Config
from vaultos.errors import Forbidden
from vaultos.tools.tool import Output, ToolContext, Toolset, tool


@tool(concurrent=True)
async def delegate(
    context: ToolContext, goal: str, toolsets: list[str] | None = None, background: bool = False
) -> Output:
    """Hand a task to a fresh agent that sees only `goal` and returns a report. Several calls run
    at once. With background, the report comes later."""
    if not context.delegates:
        raise Forbidden("No agent can be started from here. Do the task yourself.")
    return await context.delegates.delegate(context, goal, toolsets, background)


def toolsets(config: Config) -> list[Toolset]:
    return [Toolset("delegate", "hand off a task", [delegate])]
