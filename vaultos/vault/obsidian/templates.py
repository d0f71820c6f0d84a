"""Obsidian's core templates: {{title}}, {{date}} and {{time}}. Plugin syntax is left as it is."""

import re
from datetime import datetime, timedelta

from vaultos.vault.obsidian.moment import format_moment
from vaultos.vault.obsidian.settings import ObsidianSettings
from vaultos.vault.syntax import yaml12
from vaultos.vault.syntax.note import Note

_VARIABLE = re.compile(
    r"\{\{\s*(title|date|time|yesterday|tomorrow)\s*(?::([^{}\r\n]{0,200}))?\}\}", re.IGNORECASE
)
_STAND_IN = re.compile(r"vaultosvariable\d+x")
_DAYS_AWAY = {"yesterday": -1, "tomorrow": 1}


def render(settings: ObsidianSettings, template: Note, title: str, when: datetime) -> str:
    dates = settings.text("templates", "dateFormat", "YYYY-MM-DD")
    times = settings.text("templates", "timeFormat", "HH:mm")

    def expand(found: re.Match[str]) -> str:
        name = found[1].lower()
        if name == "title":
            return title
        day = when + timedelta(days=_DAYS_AWAY.get(name, 0))
        return format_moment(day, (found[2] or "").strip() or (times if name == "time" else dates))

    # YAML cannot read `{{title}} notes`, so a plain word stands in for each variable at first.
    values: dict[str, str] = {}

    def stand_in(found: re.Match[str]) -> str:
        word = f"vaultosvariable{len(values)}x"
        values[word] = expand(found)
        return word

    def fill(text: str) -> str:
        return _STAND_IN.sub(lambda found: values.get(found[0], found[0]), text)

    masked = Note(template.path, _VARIABLE.sub(stand_in, template.text))
    front = masked.front_matter
    pieces, at = [], 0
    # In a property, a title such as `It's #1` needs other quotes than the template has.
    for text in front.document.texts:
        start, end = front.start + text.start, front.start + text.end
        written, value = masked.text[start:end], fill(text.value)
        if value != text.value and not written.startswith(("|", ">")):
            before = masked.text[:start].rstrip()
            in_list = before.endswith(("[", ",")) and not before.endswith("[[")
            fits = _reads_as(fill(written), value, in_list)
            pieces += [fill(masked.text[at:start]), fill(written) if fits else yaml12.quoted(value)]
            at = end
    return "".join(pieces) + fill(masked.text[at:])


def _reads_as(written: str, value: str, in_list: bool) -> bool:
    try:
        read = yaml12.load(f"[{written}]" if in_list else f"- {written}").value
    except yaml12.InvalidYaml:
        return False
    return [str(item) for item in read] == [value]
