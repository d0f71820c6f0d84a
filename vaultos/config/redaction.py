"""Which values are secrets, and taking them out of text.

Two kinds are held back: the credentials that vaultos uses, and whatever is unmistakably a key.
A word is never one of them, even if it is somebody's password: people write it for its meaning.
"""

import os
import re
from collections.abc import Iterator, Mapping

REDACTED = "[secret removed]"
KEPT_OUT = f"A password or key was kept out. {REDACTED} stands in its place."

# Keys that their form gives away, though no variable holds them.
KEY_FORMS = re.compile(
    r"(?:(?<![\w+-])|(?<=\\[nt]))(?:"
    # An article's address can start as a key does, but goes on with a word: sk-hynix-earnings.
    r"(?:sk-(?:proj|svcacct|admin|ant-[a-z]+\d\d|or-v\d)-|(?:sk|xai)-[a-z]+-(?=[A-Za-z0-9]{32})"
    r"|(?:sk-|xai-|hf_)(?!(?:[A-Z]?[a-z]++|[A-Z]++|\d++)[-_])"
    r"|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|xapp-|gsk_|tvly-|ya29\.|\d{8,10}:AA)"
    r"(?=[\w-]{0,200}\d)(?=[\w-]{0,200}?(?![a-z]{16}|[a-z]*+\d*+(?![A-Za-z]))[A-Za-z0-9]{16})[\w-]+"
    r"|(?:AKIA[A-Z0-9]{16}(?<!EXAMPLE)|AIza[\w-]{35})(?![\w+/-]))"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]{40,20000}+-----END [A-Z ]{0,20}PRIVATE KEY-----",
    re.ASCII,
)
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD)S?(_?\d+)?$", re.IGNORECASE)
# The variables that are read without being named in config.toml.
_DEFAULT_NAME = re.compile(
    r"VAULTOS_\w+|MAIL_PASSWORD|MATRIX_ACCESS_TOKEN|(TELEGRAM|DISCORD|SLACK)_(BOT|APP)_TOKEN"
    r"|(ANTHROPIC|(AZURE_)?OPENAI|OPENROUTER|GEMINI|GROQ|DEEPSEEK|MISTRAL|XAI|BRAVE|TAVILY)_API_KEY"
    r"|AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN)"
)
_SHORTEST = 8
_LONGEST_WORD = 15  # an app password of Google's or Yahoo's is 16 small letters
# What local model servers tell people to give as a key.
_PLACEHOLDER = re.compile(
    r"(?i)ollama|lm[ _-]?studio|llama\.cpp|none|empty|not[ _-](needed|required|used)|change.?me"
)
_ONE_SOUND = re.compile(r"sql|db$|^qb|sch|[cgpstz]h|ck|ng|[cs]z|([b-df-hj-np-tv-z])\1")
_UNSPEAKABLE = re.compile(r"[b-df-hj-np-tv-xz]{5}|q[b-df-hj-np-tv-z]|[bcfjqvwz]x|x[bdgjkvz]")


class Secrets:
    """The secrets of a device: of its environment, its .env file and its settings."""

    def __init__(self, dotenv: Mapping[str, str], settings: Mapping[str, object]) -> None:
        named = {name.upper() for name in _variables_named_in(settings)}
        held = set()
        self.words: dict[str, str] = {}  # our passwords that are mere words, by variable
        for source in (dotenv, os.environ):
            for name, given in source.items():
                value, is_secret = given.strip(), _SECRET_NAME.search(name)
                is_used = name.upper() in named or (is_secret and _DEFAULT_NAME.fullmatch(name))
                if is_used or (is_secret and name in dotenv):  # also where the shell overrides it
                    if is_credential(value):
                        held.add(value)
                    elif is_used and len(value) >= 4 and not _PLACEHOLDER.fullmatch(value):
                        self.words[name] = value
                elif is_secret and _is_key(value):
                    held.add(value)
        self.values = sorted(held, key=lambda value: (-len(value), value))

    def redact(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, REDACTED)
        for name, word in self.words.items():
            if word in text:
                text = _as_password(name, word).sub(rf"\1{REDACTED}", text)
        return KEY_FORMS.sub(REDACTED, text)

    def redact_log(self, text: str) -> str:
        """A log is nobody's writing, and a server may echo a password, so words go too."""
        text = self.redact(text)
        for word in self.words.values():
            if len(word) >= _SHORTEST:
                text = re.sub(rf"\b{re.escape(word)}\b", REDACTED, text)
        return text

    def redact_file(self, data: bytes) -> bytes:
        """Only text is looked into."""
        try:
            return data if b"\0" in data else self.redact(data.decode()).encode()
        except UnicodeDecodeError:
            return data

    def count(self, text: str) -> int:
        """How many stand in the text."""
        return self.redact(text).count(REDACTED) - text.count(REDACTED)


def is_credential(value: str) -> bool:
    """Whether a value that we log in with can be told from a person's words."""
    if len(value) < _SHORTEST:
        return len(value) >= 6 and not all(map(_is_plain, _pieces(value)))
    return not _is_word(value) and not _PLACEHOLDER.fullmatch(value)


def _is_key(value: str) -> bool:
    """Whether another program's value is unmistakably a key. Names and phrases are not."""
    if len(value) < _SHORTEST:
        return False
    if re.search(r"[/\\]", value) and os.path.exists(os.path.expanduser(value)):
        return False
    if re.fullmatch(r"sk-\S{9,}|(?i:[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})", value):
        return True
    return any(_is_random(part) for piece in _pieces(value) for part in piece.split("@"))


def _is_random(piece: str) -> bool:
    """It keeps changing between cases, digits and signs, or is too long to be said."""
    if not piece.isascii():
        return False
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+|.", piece)
    if len(piece) <= _LONGEST_WORD:
        return len(runs) >= 5 and len(piece) <= 2.5 * len(runs)
    if len(piece) <= 3 * len(runs) or (len(piece) >= 32 and len(runs) == 1):
        return True
    letters = piece.lower()
    has_few_vowels = len(re.findall("[aeiouy]", letters)) < 0.3 * len(piece)
    is_unspeakable = piece.isalpha() and _UNSPEAKABLE.search(_ONE_SOUND.sub("s", letters))
    return bool((is_unspeakable and has_few_vowels) or re.search(r"(?i)[\da-f]{16}", piece))


def _pieces(value: str) -> list[str]:
    return re.split(r"[\s_.,:/\\~'’-]+", value.rstrip("!?"))


def _is_plain(piece: str) -> bool:
    """A word, a short number, or a name such as postgres16 or PostgreSQL."""
    name = re.sub(r"\d{1,5}$", "", piece)
    return len(name) <= 2 or _is_word(name)


def _is_word(text: str) -> bool:
    """By its shape, since no dictionary has every language and every product's name."""
    if not text.isascii():  # generators keep to ASCII
        return len(text) <= _LONGEST_WORD and not re.search(r"[ -@\[-`{-~]", text)
    if not text.isalpha() or len(text) > _LONGEST_WORD:
        return False
    humps = re.findall(r"[a-z][A-Z]", text)
    is_cased = not humps or (len(humps) == 1 and not re.search(r"[A-Z]{2}[a-z]", text))
    spoken = re.sub(r"(?<=[a-z]{3})[A-Z]{2,4}$", "", text).lower()  # without the SQL of PostgreSQL
    return is_cased and not _UNSPEAKABLE.search(_ONE_SOUND.sub("s", spoken))


def _as_password(name: str, word: str) -> re.Pattern[str]:
    """Where a word stands as the password: after its variable's name, or in an address."""
    assigned = rf"""\b{re.escape(name)}\\?["']? *[=:] *\\?["']?"""
    word = re.escape(word)
    return re.compile(rf"({assigned}|://[^\s:/]+:(?={word}@)){word}(?!\w)")


def _variables_named_in(table: Mapping[str, object]) -> Iterator[str]:
    for key, value in table.items():
        if key.lower() == "headers":
            yield from re.findall(r"\$\{(\w+)\}", str(value))
        elif isinstance(value, dict):
            yield from _variables_named_in(value)
        elif key.lower().endswith(
            ("key_env", "token_env", "password_env", "secret_env", "url_env")
        ):
            yield from map(str, value if isinstance(value, list) else [value])
