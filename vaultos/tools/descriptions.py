"""What a model is told of its tools: in the prompt, in full or compact form, and by list_tools."""

import json
from collections.abc import Sequence

from vaultos.agent import tokens
from vaultos.agent.messages import Json, ToolSpec
from vaultos.tools.tool import Tool, Toolset

LIST_TOOLS, USE_TOOL = "list_tools", "use_tool"

# The tools in a compact prompt, each with a short description and the options that it still shows.
_COMPACT: dict[str, tuple[str, tuple[str, ...]]] = {
    "search": ("Search the notes by words and meaning.", ("offset",)),
    "read_note": ("Read a note by its name, or Name#Heading, or today.", ("page",)),
    "write_note": ("Create a new note.", ()),
    "edit_note": ("Replace the exact text `old` with `new`.", ()),
    "append_note": ("Add text to a note, or to today.", ("heading",)),
    "remember": ("Save a lasting fact. replaces: the old fact that it corrects.", ("replaces",)),
    "read_skill": ("A skill's instructions.", ("page",)),
}
# The others that a compact prompt names, with their required arguments.
_NAMED = ("tick_task", "set_property", "move_note", "tasks", "agenda", "remind", "clarify", "undo")


def full_specs(toolsets: Sequence[Toolset]) -> tuple[ToolSpec, ...]:
    fixed = [tool.spec for toolset in toolsets if not toolset.on_demand for tool in toolset.tools]
    on_demand = [toolset for toolset in toolsets if toolset.on_demand]
    listed = "; ".join(f"{toolset.name} ({toolset.description})" for toolset in on_demand)
    usages = [tool.usage for toolset in on_demand for tool in toolset.tools if tool.usage]
    return (*fixed, *_on_demand_specs(listed, usages))


def compact_specs(toolsets: Sequence[Toolset]) -> tuple[ToolSpec, ...]:
    """The specs for a small window: a few tools, in short. All others are on demand."""
    tools = [tool for toolset in toolsets for tool in toolset.tools]
    fixed = [_shortened(tool.spec, *_COMPACT[tool.name]) for tool in tools if tool.name in _COMPACT]
    listed = ", ".join(
        toolset.name
        for toolset in toolsets
        if toolset.load or any(tool.name not in _COMPACT for tool in toolset.tools)
    )
    usages = [
        f"{tool.name}({', '.join(tool.spec.parameters.get('required', ()))})"
        for tool in tools
        if tool.name in _NAMED
    ]
    return (*fixed, *_on_demand_specs(listed, usages))


def describe(tools: Sequence[Tool], room: int) -> str:
    """The tools, one to a line, as fully as that many tokens allow. None is shown by halves."""
    whole = [_line(vars(tool.spec)) for tool in tools]
    if tokens.count("\n".join(whole)) <= room:
        return "\n".join(whole)
    shown, left = [], []
    for tool in tools:
        spec, required = tool.spec, tool.spec.parameters.get("required", ())
        names = (
            name + "?" * (name not in required) for name in spec.parameters.get("properties", ())
        )
        line = _line({"name": spec.name, "description": spec.description, "takes": " ".join(names)})
        if (size := tokens.count(line)) <= room:
            shown.append(line)
            room -= size
        else:
            left.append(spec.name)
    if left:
        shown.append(f"Not shown: {', '.join(left)}.")
    return "\n".join([*shown, f"For one tool in full, give its name to {LIST_TOOLS}."])


def _line(spec: Json) -> str:
    return json.dumps(spec, ensure_ascii=False, separators=(",", ":"))


def _shortened(spec: ToolSpec, description: str, options: Sequence[str]) -> ToolSpec:
    schema = spec.parameters
    kept = (*schema.get("required", ()), *options)
    types = {name: {"type": schema["properties"][name]["type"]} for name in kept}
    return ToolSpec(spec.name, description, {**schema, "properties": types})


def _on_demand_specs(toolsets: str, usages: Sequence[str]) -> tuple[ToolSpec, ...]:
    if not toolsets:
        return ()
    text: Json = {"type": "string"}
    return (
        ToolSpec(
            LIST_TOOLS,
            f"Describe the further tools in one toolset: {toolsets}.",
            {"type": "object", "properties": {"toolset": text}, "required": ["toolset"]},
        ),
        ToolSpec(
            USE_TOOL,
            f"Call a tool that {LIST_TOOLS} described"
            + (f", or one of these: {'; '.join(usages)}" if usages else "."),
            {
                "type": "object",
                "properties": {
                    "name": text,
                    "arguments": {"type": "object", "additionalProperties": True},
                },
                "required": ["name", "arguments"],
            },
        ),
    )
