"""The toolset `mail`: sending a mail, which the person always approves first."""

import asyncio

from vaultos.agent.protocols import Approval
from vaultos.config import Config
from vaultos.errors import ConfigError
from vaultos.mail.accounts import read_account, table_for
from vaultos.profiles.profile import Profile
from vaultos.tools.approval.outgoing import send_once
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.vault.edits.plan import counted


def toolsets(config: Config) -> list[Toolset]:
    def can_send(profile: Profile) -> bool:
        return table_for(profile, config) is not None

    return [Toolset("mail", "sending one", [send_mail], on_demand=True, is_for=can_send)]


@tool(usage="send_mail(to, subject, body, attachments)")
async def send_mail(
    context: ToolContext,
    to: list[str] | str,
    subject: str,
    body: str,
    cc: list[str] | str = "",
    attachments: list[str] | None = None,
    again: bool = False,
) -> Output:
    """Send a mail in plain text. The person is shown it and asked, so do not ask first. Never guess
    an address. `attachments` are files of the vault."""
    from vaultos.mail.letter import Letter, one_line, read_addresses, read_attachments
    from vaultos.mail.smtp import submit

    if (table := table_for(context.profile, context.config)) is None:
        raise ConfigError("This profile has no mail account. The person can add a [mail.NAME].")

    def write() -> Letter:
        return Letter(
            read_account(table, context.config),
            read_addresses([to] if isinstance(to, str) else to),
            read_addresses([cc] if isinstance(cc, str) else cc),
            one_line(subject),
            body.replace("\r\n", "\n").strip(),
            read_attachments(context.vault, context.config, attachments or []),
        )

    letter = await asyncio.to_thread(write)
    shown, mail = await asyncio.to_thread(letter.shown), await asyncio.to_thread(letter.compose)
    account, files = letter.account, tuple(each.path for each in letter.attachments)
    attached = f", with {counted(len(files), 'attachment')}" if files else ""
    recipients = counted(len(letter.recipients), "recipient")
    reason = f"It goes to {recipients}{attached}, and cannot be taken back."

    def send() -> str:
        submit(account.server, mail, account.address, letter.recipients)
        return f"Sent to {', '.join(letter.recipients)}{attached}."

    request = Approval("send", "Send a mail", reason, shown)
    return Output(await send_once(context, request, send, again), files)
