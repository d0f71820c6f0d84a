"""Serves the page's static files. They hold nothing of the vault, so they need no key."""

import hashlib
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from vaultos.gateway.http.guard import OBSIDIAN_ORIGINS

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob:; media-src blob:; base-uri 'none'; form-action 'none'; "
    f"frame-ancestors {' '.join(OBSIDIAN_ORIGINS)}; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)

_FOLDER = Path(__file__).parent / "static"
# Not `mimetypes`, which Windows takes from its registry.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": POLICY,
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "x-dns-prefetch-control": "off",
}


class Page:
    """The page and its files. Their URLs hold a digest of them all, so a browser can cache them."""

    def __init__(self) -> None:
        files = [file for file in sorted(_FOLDER.rglob("*")) if file.suffix in _TYPES]
        self._files = {file.relative_to(_FOLDER).as_posix(): file.read_bytes() for file in files}
        digest = hashlib.sha256(b"".join(self._files.values())).hexdigest()[:12]
        self._index = (_FOLDER / "index.html").read_text("utf-8").replace("DIGEST", digest)

    async def index(self, request: Request) -> Response:
        return Response(self._index, media_type="text/html", headers=_HEADERS)

    async def file(self, request: Request) -> Response:
        if (name := request.path_params["name"]) not in self._files:
            raise HTTPException(404)
        headers = {**_HEADERS, "cache-control": "max-age=31536000, immutable"}
        return Response(self._files[name], media_type=_TYPES[Path(name).suffix], headers=headers)
