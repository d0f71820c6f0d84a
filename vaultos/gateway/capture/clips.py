"""A captured link as a note of its own, which holds the page's text. A PDF is kept as it is."""

import re

from vaultos.config import Config
from vaultos.gateway.capture.rules import check_ordinary
from vaultos.gateway.messages import Incoming
from vaultos.tools.web.fetch import Page
from vaultos.vault import edits, paths
from vaultos.vault.edits.attachments import attachment_path
from vaultos.vault.edits.plan import Plan
from vaultos.vault.settings import local_now, read_settings
from vaultos.vault.vault import Vault
from vaultos.wiki import sources

MOST_CLIPS = 5  # of one message

_ADDRESS = re.compile(r"https?://(?:[^\s<>()\[\]`\"]|\([^\s()]*\))+", re.IGNORECASE)


def wanted(vault: Vault, message: Incoming, tags: list[str]) -> list[str]:
    """Fetching tells a site of the person, so another's link needs the person's own #clip."""
    if "clip" in map(paths.fold, tags):
        text = f"{message.subject} {message.text} {message.quoted}"
    elif not message.forwarded and read_settings(vault).flag("capture_clip"):
        text = message.text
    else:
        return []
    found = (address.rstrip(".,;:!?'*~") for address in _ADDRESS.findall(text))
    return list(dict.fromkeys(found))


def plan(vault: Vault, config: Config, page: Page) -> Plan:
    source = sources.from_page(config, page, f"{local_now(vault):%Y-%m-%d}")
    title = source.title.strip(". ") or "Page"
    name = paths.name_of(attachment_path(vault, title + source.extension))
    path = f"{read_settings(vault).text('capture_clip_folder', 'Clippings')}/{name}"
    check_ordinary(path)
    # Templater runs its commands in a note that has just been made.
    data = source.data.replace(b"<%", b"&#60;%") if paths.is_note(path) else source.data
    return edits.create_file(vault, path, data)
