"""config.toml: whether it parses, and keys that nothing reads."""

from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase

from vaultos.doctor.finding import Finding, ok, warning
from vaultos.doctor.patient import Patient
from vaultos.fields import bare_key, fold_key

_PLUGINS = ("enabled", "disabled")
_MODEL = "api context_window max_tokens effort prices images timeout"
# Each table's keys. A table without a row may hold any, or is checked where it is read.
KNOWN = {
    "": "vault device model linked_folders providers profiles gateways mcp plugins toolsets "
    "shell web speech embeddings rerank index",
    "providers/*": f"{_MODEL} base_url key_env region project models",
    "providers/*/models/*": _MODEL,
    "profiles/*": "tools providers approval deliver delegate_depth *_key_env",
    "mcp/*": "command args env cwd url headers transport timeout connect_timeout "
    "description enabled include exclude trust",
    "shell": "backend timeout max_timeout image options host port folder identity_file known_hosts",
    "web": "timeout max_megabytes allow_private search",
    "web/search": "service base_url key_env",
    "speech": "enabled base_url key_env model language timeout output",
    "speech/output": "enabled base_url key_env model voice speed timeout",
    "embeddings": "kind model multilingual query_prefix passage_prefix threads device "
    "base_url key_env local",
    "rerank": "model device",
    "index": "idle_minutes",
}


def config_file(patient: Patient) -> Iterator[Finding]:
    config = patient.config
    values = config.settings.values
    yield ok(str(config.path) if config.path.exists() else f"No {config.path}: the defaults apply.")
    yield from unknown_keys(values)
    own = {k: v for k, v in config.settings.table("plugins").values.items() if type(v) is not dict}
    yield from (_unknown(k, "[plugins]", _PLUGINS) for k in own if fold_key(k) not in _PLUGINS)


def unknown_keys(table: Mapping[str, object], at: tuple[str, ...] = ()) -> Iterator[Finding]:
    known = next((keys.split() for row, keys in KNOWN.items() if _is_at(row, at)), None)
    for key, value in table.items():
        spelling = fold_key if isinstance(value, dict) else bare_key  # as `Fields` reads them
        if known and not any(fnmatchcase(spelling(key), spelling(each)) for each in known):
            yield _unknown(key, f"[{'.'.join(at)}]" if at else "config.toml", known)
        elif isinstance(value, dict):
            yield from unknown_keys(value, (*at, key))


def misspelt(table: Mapping[str, object], known: Collection[str], where: str) -> Iterator[Finding]:
    """For a table that may hold other keys than the known ones."""
    for key in table:
        is_known = bare_key(key) in map(bare_key, known)
        if not is_known and get_close_matches(fold_key(key), known, 1, 0.8):
            yield _unknown(key, where, known)


def _is_at(row: str, at: tuple[str, ...]) -> bool:
    parts = row.split("/") if row else []
    return len(parts) == len(at) and all(map(fnmatchcase, map(fold_key, at), parts))


def _unknown(key: str, where: str, known: Collection[str]) -> Finding:
    if near := get_close_matches(fold_key(key), known, 1, 0.7):
        fix = f"Did you mean '{near[0]}'?"
    elif fold_key(key) in KNOWN[""].split():
        fix = "Move it to the top of the file, above every [table]."
    else:
        fix = f"Remove it. The settings there are: {', '.join(known)}."
    return warning(f"'{key}' in {where} is no setting, so it has no effect.", fix)
