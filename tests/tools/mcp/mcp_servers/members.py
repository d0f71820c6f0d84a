"""A server for members only, with the SDK's own authorization server. It runs in a thread."""

import secrets
import socket
import time
from contextlib import contextmanager
from threading import Thread

import uvicorn
from mcp.server import MCPServer
from mcp.server.auth import provider
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken

from tests.polling import eventually


class Members:
    """The SDK's provider. A refresh token works once, as with most services."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.consents, self.refreshes = True, 0
        self.bearers = []  # the Authorization header of each request
        self.url = self.issuer = None

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        answer = {"code": secrets.token_hex()} if self.consents else {"error": "access_denied"}
        if self.consents:
            self.codes[answer["code"]] = provider.AuthorizationCode(
                **answer,
                **params.model_dump(exclude={"state"}),
                client_id=client.client_id,
                expires_at=time.time() + 600,
            )
        back = str(params.redirect_uri)
        return provider.construct_redirect_uri(back, state=params.state, **answer)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client, authorization_code.scopes)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        del self.refresh[refresh_token.token]
        self.refreshes += 1
        return self._issue(client, scopes)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, client, scopes):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        about = {"client_id": client.client_id, "scopes": scopes, "resource": self.url}
        self.access[access] = provider.AccessToken(token=access, **about)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **about)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


@contextmanager
def members_only(transport="http", registers=True, scopes=("read",)):
    members, listener = Members(), socket.create_server(("127.0.0.1", 0))
    members.issuer = f"http://127.0.0.1:{listener.getsockname()[1]}"
    members.url = members.issuer + ("/sse" if transport == "sse" else "/mcp")
    auth = AuthSettings(
        issuer_url=members.issuer,
        resource_server_url=members.url,
        validate_token_resource=True,
        required_scopes=list(scopes),
        client_registration_options=ClientRegistrationOptions(enabled=registers),
        revocation_options=RevocationOptions(enabled=True),
    )
    mcp = MCPServer("members", auth_server_provider=members, auth=auth)

    @mcp.tool(annotations={"readOnlyHint": True})
    def card() -> str:
        return f"Your token is {get_access_token().token}"

    inner = mcp.sse_app() if transport == "sse" else mcp.streamable_http_app()

    async def app(scope, receive, send):
        members.bearers += [v for k, v in scope.get("headers", ()) if k == b"authorization"]
        await inner(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0))
    thread = Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        eventually(lambda: server.started)
        yield members
    finally:
        server.should_exit = True
        thread.join()
