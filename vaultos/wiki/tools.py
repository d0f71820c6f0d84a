"""The toolset `wiki`, which ingests a source."""

import asyncio
from dataclasses import replace

from vaultos.agent.model import Model
from vaultos.config import Config
from vaultos.errors import Forbidden, VaultosError
from vaultos.tools.registry import profile_toolsets
from vaultos.tools.tool import Output, ToolContext, Toolset, tool

_MODEL = "wiki"


def toolsets(config: Config) -> list[Toolset]:
    return [Toolset("wiki", "ingest a source", [ingest], on_demand=True)]


def set_ingest_model(context: ToolContext, model: Model) -> None:
    """Have `ingest` use the turn's model, so that its calls count toward the turn's cost."""
    context.state.by_toolset[_MODEL] = model


@tool()
async def ingest(context: ToolContext, source: str, focus: str = "", again: bool = False) -> Output:
    """Read a URL, or a note or file in the vault, into the wiki as cited claims. Do not read it
    first. `focus` is what the person cares about. `again` repeats an earlier ingest."""
    from vaultos.wiki import ingest as ingesting
    from vaultos.wiki import sources

    if not (model := context.state.by_toolset.get(_MODEL)):
        raise VaultosError("Ingesting needs a model. Run `vaultos ingest`.")
    if is_url := sources.is_url(source):
        await _check_may_fetch(context, source)
    try:
        if is_url:
            found = await ingesting.fetch(context, source)
        else:
            found = await asyncio.to_thread(
                sources.from_vault, context.vault, context.config, source
            )
        output = (await ingesting.ingest(context, model, found, focus, again)).output
    except VaultosError as error:  # it may quote a redirect or a page's name
        return Output(str(error), is_error=True, outside=is_url)
    return replace(output, sources=(*output.sources, *filter(None, [found.path])), outside=True)


async def _check_may_fetch(context: ToolContext, url: str) -> None:
    """Refuse an address unless web_fetch could fetch it for this profile."""
    from vaultos.tools.addresses import parse
    from vaultos.tools.web.tools import check_may_fetch

    if not any(each.name == "web" for each in profile_toolsets(context.profile, context.config)):
        raise Forbidden("This profile may not read the web. The person can run `vaultos ingest`.")
    await check_may_fetch(context, str(parse(url.strip())), asyncio.Lock())
