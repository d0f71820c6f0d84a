"""The toolset `send`: a file of the vault, to this conversation's chat or this job's targets."""

import asyncio
import hashlib
import secrets

from vaultos.agent.protocols import Approval
from vaultos.config import Config
from vaultos.errors import Forbidden, VaultosError
from vaultos.tools.approval.outgoing import require_approval
from vaultos.tools.files import Sendable, read_sendable, why_not_sent
from vaultos.tools.notes.read import find_with_subpath
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.vault.edits.draft import Draft

TOOLSET = "send"

_REASON = "Others get the whole file, with any properties and comments. It cannot be taken back."


def toolsets(config: Config) -> list[Toolset]:
    return [Toolset(TOOLSET, "to the chat", [send_file], on_demand=True)]


@tool(usage="send_file(path)")
async def send_file(context: ToolContext, path: str) -> Output:
    """Send a file or a note of the vault to the person's chat, as an attachment. Note#Heading
    sends one part."""
    sender = context.file_sender
    if not (sender and (destinations := await asyncio.to_thread(sender.destinations))):
        raise Forbidden("There is no chat to send to. Tell the person the file's path.")
    if isinstance(context.vault, Draft):
        raise Forbidden("A dry run sends nothing.")
    path, subpath = await asyncio.to_thread(find_with_subpath, context, path)
    file = await asyncio.to_thread(read_sendable, context.vault, context.config, path, subpath)
    problems = {
        each.target: why_not_sent(each.target.partition(":")[0], each.limit, len(file.data))
        for each in destinations
    }
    if shared := [e.target for e in destinations if e.is_shared and not problems[e.target]]:
        try:
            await require_approval(context, await asyncio.to_thread(_request, path, file, shared))
        except VaultosError as error:
            problems |= dict.fromkeys(shared, f"Others would get it too. {error}")
    key = f"file:{context.write_key or secrets.token_hex(8)}"
    reached = [target for target, problem in problems.items() if not problem]
    for target in reached:
        await asyncio.to_thread(sender.send, target, path, file.name, file.data, key)
    causes = " ".join(dict.fromkeys(filter(None, problems.values())))
    if not reached:
        return Output(f"{path} was not sent. {causes}", (path,), is_error=True)
    text = f"{path} is on its way to the chat. Do not send it again."
    text += f" It goes to only {len(reached)} of {len(problems)} chats. {causes}" * bool(causes)
    notice = f"A password or a key was taken out of the copy of {file.name}." * file.is_redacted
    return Output(f"{text} {notice}".strip(), (path,), notice=notice)


def _request(path: str, file: Sendable, targets: list[str]) -> Approval:
    digest = hashlib.sha256(file.data).hexdigest()[:32]
    detail = (
        f"To: {', '.join(targets)}\nFile: {path}\n"
        f"As: {file.name} ({len(file.data):,} bytes, SHA-256 {digest}…)"
    )
    return Approval("send", "Send a file", _REASON, detail)
