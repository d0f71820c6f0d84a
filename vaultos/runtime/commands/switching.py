"""Commands that change who answers."""

import asyncio

from vaultos.config import Config
from vaultos.errors import ConfigError, VaultosError
from vaultos.profiles.profile import STARTER, load_profile
from vaultos.providers.models import suggest_models
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import Call, Result, bullets, code, paragraphs

_DEFAULT = "default"


async def model(call: Call) -> str:
    agent = call.agent
    agent.config = Config(agent.config.home)  # a key may have been added a moment ago
    if not call.argument:
        others = [code(name) for name in models(agent) if name != agent.model_name]
        return paragraphs(
            _current_model(agent),
            "This device is also set up for:" if others else "",
            bullets(others),
            "`/model provider/id` changes it here; `/model default` goes back to the usual one.",
        )
    before, agent.model = agent.model, "" if call.argument == _DEFAULT else call.argument
    try:
        if agent.model:
            await agent.prepare_in_thread()  # checks the name, the key and the profile's ceiling
    except Exception:
        agent.model = before
        raise
    return _current_model(agent)


async def profile(call: Call) -> Result | str:
    agent = call.agent
    if not call.argument:
        rows = await asyncio.to_thread(
            lambda: bullets(_describe(agent, name) for name in profiles(agent))
        )
        return paragraphs(rows, "`/profile NAME` starts a new conversation with that one.")
    if call.argument.lower() == agent.profile.name.lower():
        return f"You are already talking to {code(agent.profile.name)}."
    return await begin_with(agent, call.argument)


async def begin_with(agent: Agent, name: str) -> Result:
    """Start a new conversation with that profile, and say so."""
    await agent.new(name)
    text = paragraphs(
        f"This is a new conversation, with {code(agent.profile.name)}. {_current_model(agent)}",
        await asyncio.to_thread(_nothing_to_read, agent),
    )
    return Result(text, switched=True)


def models(agent: Agent) -> list[str]:
    own = agent.profile
    allowed = []
    for name in filter(None, [own.model, *own.fallback, *suggest_models(agent.config)]):
        try:
            own.check_model(name)
        except ConfigError:
            continue
        allowed.append(name)
    return list(dict.fromkeys(allowed))


def profiles(agent: Agent) -> list[str]:
    if agent.profile.in_vault:
        return list(agent.vault.souls())
    return sorted(soul.parent.name for soul in STARTER.glob("Profiles/*/SOUL.md"))


def _current_model(agent: Agent) -> str:
    return f"The model is {code(agent.model_name)}." if agent.model_name else "No model is set."


def _nothing_to_read(agent: Agent) -> str:
    scope = agent.profile.scope
    if not scope.read or not set(scope.read) <= set(scope.not_found(agent.vault)):
        return ""
    return (
        f"It sees none of your notes: it may read only {', '.join(map(code, scope.read))}, which "
        f"the vault lacks. List your own folders in {code(f'{agent.profile.folder}/SOUL.md')}."
    )


def _describe(agent: Agent, name: str) -> str:
    try:
        about = load_profile(agent.vault, agent.config, name).description
    except VaultosError as error:
        about = f"Cannot be used: {error}"
    return f"{code(name)}{' (current)' * (name == agent.profile.name)} {about}".strip()
