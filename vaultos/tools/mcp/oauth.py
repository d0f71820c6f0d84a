"""Signing in to an MCP server, through the SDK's OAuth client.

Only `sign_in` involves the person. A connection uses and refreshes the stored tokens, and fails
with advice if they will not do.
"""

import asyncio
import secrets
import shlex
from collections.abc import Callable, Sequence

from filelock import FileLock
from mcp.client import oauth

from vaultos.config import Config
from vaultos.config.files import write_durably
from vaultos.config.folders import make_private_folder
from vaultos.config.redaction import is_credential
from vaultos.config.tokens import token_file, tokens_in
from vaultos.errors import ConfigError, VaultosError
from vaultos.tools.mcp.settings import OAuthSettings, ServerSettings


class TokenStore:
    """The SDK's `OAuthStore` for one server.

    The SDK has a store of its own, but `Config` could not read that to redact the tokens.
    """

    def __init__(self, config: Config, server: str) -> None:
        self.file = token_file(config.token_folder, server)
        self.seen: set[str] = set()  # every secret read or written, since `Config` may be older
        self._under_way = oauth.InMemoryOAuthStore()  # a sign-in begins and ends in one process

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        if key.kind != "tokens":
            return await self._under_way.get(key)
        return await asyncio.to_thread(self._get, key)

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if key.kind != "tokens":
            return await self._under_way.compare_and_set(key, expected, value, ttl)
        return await asyncio.to_thread(self._replace, key, expected, value)

    def _get(self, key: oauth.StoreKey) -> str | None:
        if not self.file.exists():
            return None
        with self._lock():  # Windows cannot replace a file that is being read
            return self._read(key)

    def _replace(self, key: oauth.StoreKey, expected: str | None, value: str | None) -> bool:
        make_private_folder(self.file.parent)
        with self._lock():
            if self._read(key) != expected:
                return False
            if value is None:
                self.file.unlink(missing_ok=True)
            else:
                self._remember(value)
                write_durably(self.file, value.encode())
            return True

    def _read(self, key: oauth.StoreKey) -> str | None:
        """The file's text, unless it is damaged or is for another address."""
        try:
            text = self.file.read_text(encoding="utf-8")
            context = oauth.StoredTokens.model_validate_json(text).context
        except (FileNotFoundError, ValueError):
            return None
        self._remember(text)
        return text if context == key.context else None

    def _remember(self, text: str) -> None:
        self.seen = self.seen.union(filter(is_credential, tokens_in(text)))

    def _lock(self) -> FileLock:
        return FileLock(self.file.with_suffix(".lock"), timeout=10, mode=0o600)


class Account:
    """The person's account at one MCP server."""

    def __init__(self, name: str, settings: ServerSettings, config: Config) -> None:
        self._name, self._settings = name, OAuthSettings.read(settings.source.table("oauth"))
        self.store = TokenStore(config, name)
        client, scopes = _registered_client(self._settings, config), self._settings.scopes
        scopes = scopes and " ".join(scopes).split()  # services show theirs on one line
        app = oauth.OAuthApp(
            "vaultos",
            store=self.store,
            redirect_uri=f"http://127.0.0.1:{self._settings.port}/{{issuer_hash}}/callback",
            server_settings={settings.url: oauth.ServerSettings(client=client, scopes=scopes)},
        )
        try:
            self.auth = app.auth(settings.url, user_id="owner")
        except oauth.OAuthError:
            raise ConfigError(f"{settings.where}: 'url' must be an http(s):// address.") from None

    @property
    def login_command(self) -> str:
        return shlex.join(["vaultos", "mcp", "login", self._name])

    def sign_in(self, scopes: Sequence[str], ask: Callable[[str], str] | None = None) -> None:
        """Sign in with this device's browser, asking for `scopes` beyond the usual ones.

        With `ask`, the browser may be anywhere: `ask` shows the address to open, and returns the
        one to which the browser was sent back.
        """
        wanted = {"error": "insufficient_scope", "scope": " ".join(scopes)}
        url = self.auth.server_url
        challenge = oauth.Challenge(server_url=url, params=wanted) if scopes else None
        try:
            if ask:
                session = secrets.token_hex()
                request = asyncio.run(self.auth.start_authorization(challenge, session_id=session))
                address = ask(request.url)  # outside the loop, where Ctrl-C ends it at once
                asyncio.run(self.auth.finish_authorization(address, session_id=session))
            else:
                asyncio.run(oauth.authorize_in_browser(self.auth, challenge))
        except oauth.OAuthError as error:
            raise VaultosError(f"The MCP server '{self._name}' {self.explain(error)}") from error

    def explain(self, error: oauth.OAuthError) -> str:
        """What went wrong and the way out, to follow the server's name."""
        where, login = self._settings.where, self.login_command
        if isinstance(error, oauth.AuthorizationRequiredError):
            if error.challenge and error.challenge.insufficient_scope:
                more = "".join(f" --scope={shlex.quote(x)}" for x in error.challenge.scopes[:20])
                return f"needs more rights for that. In a terminal, run `{login}{more}`."
            return (
                f"needs you to sign in (401). In a terminal, run `{login}`. "
                "If it takes a key instead, check its 'headers'."
            )
        if isinstance(error, oauth.PreRegistrationRequiredError):
            return (
                f"takes only apps that are registered with {error.issuer}. Register one with the "
                f'redirect address {error.redirect_uri} and set issuer = "{error.issuer}" and its '
                f"'client_id' in {where}."
            )
        if isinstance(error, oauth.OAuthUnavailableError):
            return f"cannot sign you in just now: {error}. Try later."
        advice = {
            "port_unavailable": f"{error}. Set another 'port' in {where}.",
            "insecure_server_url": "Its 'url' must start with https://.",
            "unknown_state": f"That is not this sign-in's whole address. Run `{login}` again.",
        }
        return "did not sign you in. " + advice.get(error.reason, f"{error}. Run `{login}` again.")


def _registered_client(settings: OAuthSettings, config: Config) -> oauth.RegisteredClient | None:
    if not settings.client_id:
        return None
    if not settings.issuer.startswith(("https://", "http://")):
        settings.refuse("issuer", "the address of the service that gave the 'client_id'")
    has_secret = bool(settings.client_secret_env)
    secret = config.secret_named(settings.source, "client_secret_env") if has_secret else None
    return oauth.RegisteredClient(
        issuer=settings.issuer, client_id=settings.client_id, client_secret=secret
    )
