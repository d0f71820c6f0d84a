"""Commands that only report: what fills the window, and what has been used."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from vaultos.agent import history, tokens
from vaultos.agent.messages import AssistantMessage, Entry, Message, ToolResult, Usage, UserMessage
from vaultos.agent.model import Request
from vaultos.providers.spend import Spend
from vaultos.runtime.commands.command import Call, bullets, code, paragraphs
from vaultos.runtime.run import AgentRun
from vaultos.vault.settings import local_now


async def context(call: Call) -> str:
    return await asyncio.to_thread(_describe_window, await call.agent.prepare_in_thread())


def _describe_window(run: AgentRun) -> str:
    prefix, messages = run.conversation.prefix or run.prefix(), run.conversation.messages()
    tools = prefix.tools if run.has_tools() else ()
    sizes = Counter(
        {
            "Instructions and pinned memory": tokens.count(prefix.system),
            f"{len(tools)} tools": tokens.count_request(Request("", (), tools)),
        }
    )
    for message in messages:
        sizes.update(_sizes(message))
    used, size = max(sizes.total(), run.window.used(run.conversation)), run.window.size
    return paragraphs(
        f"About **{used:,} of {size:,} tokens** ({used / size:.0%}) of {code(prefix.model)}. "
        f"Older messages are compacted above {run.window.limit:,}.",
        bullets(f"{part}: {count:,}" for part, count in sizes.items() if count),
        _recalled(messages),
    )


def usage(call: Call) -> str:
    agent = call.agent
    entries, profile = agent.entries(), agent.profile
    spend, day = Spend(agent.config, agent.vault.root), local_now(agent.vault).date()
    today, known = spend.total(day, profile.name), spend.known_cost(day, profile.name)
    rows = [
        f"**Last turn:** {_describe(_total(entries[history.last_turn_start(entries) :]))}",
        f"**Conversation:** {_describe(_total(entries))}",
        f"**Today:** {_describe(today)}"
        + (f" (at least {_dollars(known)})" if known and today.cost_usd is None else ""),
    ]
    if profile.daily_budget_usd is not None:
        rows.append(f"**Daily budget:** ${profile.daily_budget_usd:,.2f}")
        if estimate := spend.estimated_cost(day, profile.name):
            rows[-1] += f", which counts a high estimate of {_dollars(estimate)} for unknown costs"
    note = f"Today is all of {code(profile.name)} on this device, with delegates and summaries."
    return paragraphs(bullets(rows), note)


def _sizes(message: Message) -> Counter[str]:
    if isinstance(message, ToolResult):
        return Counter({"Tool results": tokens.count_message(message)})
    sizes: Counter[str] = Counter()
    if isinstance(message, UserMessage):
        for item in message.context:
            part = "Summary" if item.kind == "summary" else "Recalled and attached"
            sizes[part] += tokens.count(item.content)
        message = replace(message, context=())
    sizes["Messages"] += tokens.count_message(message)
    return sizes


def _recalled(messages: Sequence[Message]) -> str:
    at = history.last_turn_start(messages)
    if at == len(messages):
        return ""
    items = [i for m in messages[at:] if isinstance(m, UserMessage) for i in m.context]
    rows = [
        f"{item.label or item.kind}: {code(item.text[:80] + '…' * (len(item.text) > 80))}"
        for item in items
        if item.kind not in ("notice", "delegate")
    ]
    if not rows:
        return "Nothing was recalled for the last turn."
    return paragraphs("Recalled for the last turn:", bullets(rows))


def _total(entries: Sequence[Entry]) -> Usage:
    return sum((entry.usage for entry in entries if isinstance(entry, AssistantMessage)), Usage())


def _describe(used: Usage) -> str:
    cached = f" ({used.cache_read_tokens:,} cached)" if used.cache_read_tokens else ""
    cost = "cost unknown" if used.cost_usd is None else _dollars(used.cost_usd)
    return f"{used.input_tokens:,} tokens in{cached}, {used.output_tokens:,} out, {cost}"


def _dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 1 else f"${amount:,.2f}"
