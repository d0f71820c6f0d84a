"""Finding the device's secrets, and redacting them from text.

Two kinds are redacted: the credentials that vaultos uses, and whatever is unmistakably a key. An
ordinary word stays even if it is a password, because notes use it as a word.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

REDACTED = "[secret removed]"
KEPT_OUT = f"A password or key was kept out. {REDACTED} stands in its place."

# Keys that are recognised by their form, even if no variable holds them.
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
_MAX_EXAMINED_BYTES = 10 * 1024 * 1024  # of a file that is not UTF-8
_SHORTEST = 8
_LONGEST_WORD = 15  # an app password of Google's or Yahoo's is 16 small letters
# What local model servers tell people to give as a key.
_PLACEHOLDER = re.compile(
    r"(?i)ollama|lm[ _-]?studio|llama\.cpp|none|empty|not[ _-](needed|required|used)|change.?me"
)
# Letters that are pronounced as one, and runs of letters that no word has.
_DIGRAPH = re.compile(r"sql|db$|^qb|sch|[cgpstz]h|ck|ng|[cs]z|([b-df-hj-np-tv-z])\1")
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{5}|q[b-df-hj-np-tv-z]|[bcfjqvwz]x|x[bdgjkvz]")


class Secrets:
    """The device's secrets, from its environment, .env and tokens, and the means to redact them."""

    def __init__(
        self, dotenv: Mapping[str, str], settings: Mapping[str, object], tokens: Iterable[str] = ()
    ) -> None:
        named = {name.upper() for name in _variables_named_in(settings)}
        credentials = set(filter(is_credential, tokens))
        self.words: dict[str, str] = {}  # passwords that are ordinary words, by variable
        for source in (dotenv, os.environ):
            for name, given in source.items():
                value, is_secret = given.strip(), _SECRET_NAME.search(name)
                is_used = name.upper() in named or (is_secret and _DEFAULT_NAME.fullmatch(name))
                if is_used or (is_secret and name in dotenv):  # also where the shell overrides it
                    if is_credential(value):
                        credentials.add(value)
                    elif is_used and len(value) >= 4 and not _PLACEHOLDER.fullmatch(value):
                        self.words[name] = value
                elif is_secret and _is_key(value):
                    credentials.add(value)
        self.values = sorted(credentials, key=lambda value: (-len(value), value))

    def redact(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, REDACTED)
        for value in self.values if "\\" in text else ():
            text = _escaped_pattern(value).sub(REDACTED, text)
        for name, word in self.words.items():
            if word in text:
                text = _password_pattern(name, word).sub(rf"\1{REDACTED}", text)
        return KEY_FORMS.sub(REDACTED, text)

    def redact_log(self, text: str) -> str:
        """As `redact`, and also passwords that are ordinary words, since a server may echo one."""
        text = self.redact(text)
        for word in self.words.values():
            if len(word) >= _SHORTEST:
                text = re.sub(rf"\b{re.escape(word)}\b", REDACTED, text)
        return text

    def redact_file(self, data: bytes) -> bytes:
        """As `redact`, for a file's bytes. Anything but UTF-8 text is left as it is."""
        try:
            return data if b"\0" in data else self.redact(data.decode()).encode()
        except UnicodeDecodeError:
            return data

    def occur_in(self, data: bytes) -> bool:
        """Whether a file shows a secret, also in UTF-16 or an 8-bit encoding."""
        in_ascii = data[:_MAX_EXAMINED_BYTES].replace(b"\0", b"").decode("latin-1")
        return bool(self.count(in_ascii)) or self.redact_file(data) != data

    def count(self, text: str) -> int:
        """How many secrets the text holds."""
        return self.redact(text).count(REDACTED) - text.count(REDACTED)


def is_credential(value: str) -> bool:
    """Whether a value that we log in with can be told from a person's words."""
    if len(value) < _SHORTEST:
        return len(value) >= 6 and not all(map(_is_ordinary, _pieces(value)))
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
    """Whether it looks generated: it keeps switching case, digits and signs, or cannot be said."""
    if not piece.isascii():
        return False
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+|.", piece)
    if len(piece) <= _LONGEST_WORD:
        return len(runs) >= 5 and len(piece) <= 2.5 * len(runs)
    if len(piece) <= 3 * len(runs) or (len(piece) >= 32 and len(runs) == 1):
        return True
    letters = piece.lower()
    has_few_vowels = len(re.findall("[aeiouy]", letters)) < 0.3 * len(piece)
    is_unpronounceable = piece.isalpha() and _UNPRONOUNCEABLE.search(_DIGRAPH.sub("s", letters))
    return bool((is_unpronounceable and has_few_vowels) or re.search(r"(?i)[\da-f]{16}", piece))


def _pieces(value: str) -> list[str]:
    return re.split(r"[\s_.,:/\\~'’-]+", value.rstrip("!?"))


def _is_ordinary(piece: str) -> bool:
    """Whether it is a word, a short number, or a name such as postgres16 or PostgreSQL."""
    name = re.sub(r"\d{1,5}$", "", piece)
    return len(name) <= 2 or _is_word(name)


def _is_word(text: str) -> bool:
    """Whether it is shaped like a word. No dictionary has every language and product name."""
    if not text.isascii():  # generated passwords are ASCII
        return len(text) <= _LONGEST_WORD and not re.search(r"[ -@\[-`{-~]", text)
    if not text.isalpha() or len(text) > _LONGEST_WORD:
        return False
    switches = re.findall(r"[a-z][A-Z]", text)
    is_cased = not switches or (len(switches) == 1 and not re.search(r"[A-Z]{2}[a-z]", text))
    spoken = re.sub(r"(?<=[a-z]{3})[A-Z]{2,4}$", "", text).lower()  # without the SQL of PostgreSQL
    return is_cased and not _UNPRONOUNCEABLE.search(_DIGRAPH.sub("s", spoken))


def _escaped_pattern(value: str) -> re.Pattern[str]:
    """Matches the value with a backslash before any of its signs, as in a Markdown table."""
    rest = (re.escape(c) if c.isalnum() else rf"\\?{re.escape(c)}" for c in value[1:])
    return re.compile(re.escape(value[0]) + "".join(rest))


def _password_pattern(name: str, word: str) -> re.Pattern[str]:
    """Matches the word where it is a password: after its variable's name, or in a URL."""
    assigned = rf"""\b{re.escape(name)}\\?["']? *[=:] *\\?["']?"""
    word = re.escape(word)
    return re.compile(rf"({assigned}|://[^\s:/]+:(?={word}@)){word}(?!\w)")


def _variables_named_in(table: Mapping[str, object]) -> Iterator[str]:
    """The variables that config.toml names as holding secrets."""
    for key, value in table.items():
        if key.lower() == "headers":
            yield from re.findall(r"\$\{(\w+)\}", str(value))
        elif isinstance(value, dict):
            yield from _variables_named_in(value)
        elif key.lower().endswith(
            ("key_env", "token_env", "password_env", "secret_env", "url_env")
        ):
            yield from map(str, value if isinstance(value, list) else [value])
