"""The socket and its server: who may send a request, and how large it may be."""

import gc
import ipaddress
import os
import re
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from hmac import compare_digest
from urllib.parse import urlsplit

import uvicorn
from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse, RedirectResponse, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BODY = 1_000_000  # bytes, which hold the small copy of an image that the page sends
_TOO_LARGE = f"A request may hold at most {LARGEST_BODY:,} bytes."
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # Tomorrow the same port may serve other rows.
}
_TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,}")
# A request gives up the interpreter's lock in each NumPy call, and waits this long to get it
# back from a refit. Python's usual 5 ms add up to a pause that shows.
_SWITCH_SECONDS = 0.0002


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if token is None and not _is_loopback(host):
        raise ValueError(
            f"Other machines could reach {host!r}, so it needs a token. Set NEARWISE_TOKEN or "
            "pass token=."
        )
    if token is not None and not _TOKEN.fullmatch(token):
        raise ValueError(
            "A token needs at least 16 characters, which may be letters, digits, or any of . _ ~ "
            "and -."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise OSError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another port= or host=."
        ) from error
    # Otherwise each small response waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Until Ctrl-C."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # A full collection of all that is loaded would stop every thread.
    config = uvicorn.Config(app, log_level="warning", ws="none", proxy_headers=False)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Guard:
    """Middleware. Without a `token`, only requests that are addressed to this machine pass.

    A page of another site can make a browser send requests here. Its own name then shows in
    the Origin header or, if it has pointed that name at this machine, in the Host header.
    """

    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        size = 0

        async def receive_limited() -> Message:
            """A body in chunks declares no length."""
            nonlocal size
            size += len((message := await receive()).get("body", b""))
            if size > LARGEST_BODY:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._own_response(Request(scope)) or self.app
        await app(scope, receive_limited, send_with_headers)

    def _own_response(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if not (self.token or _is_loopback(_name_in(host))):
            return refusal(403, "Open this server through localhost, or start it with a token.")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return refusal(403, "This server takes no requests from the pages of other sites.")
        if self.token and (response := _unless_signed_in(request, self.token)):
            return response
        length = request.headers.get("content-length", "")
        if length.isdecimal() and float(length) > LARGEST_BODY:
            return refusal(413, _TOO_LARGE)
        return None


def refusal(status: int, sentence: str) -> JSONResponse:
    return JSONResponse({"detail": sentence.encode(errors="replace").decode()}, status)


def _name_in(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _unless_signed_in(request: Request, token: str) -> Response | None:
    """A browser brings the token once in the page's address, and from then on in a cookie."""
    cookie = f"nearwise-{request.scope['server'][1]}"  # Cookies are shared among ports.

    def is_token(given: str) -> bool:
        return compare_digest(given.encode(errors="replace"), token.encode())

    if request.scope["path"] == "/" and is_token(request.query_params.get("token", "")):
        response: Response = RedirectResponse(".", 303)
        response.set_cookie(cookie, token, httponly=True, samesite="lax")
        return response
    bearer = re.sub("(?i)^bearer ", "", request.headers.get("authorization", ""))
    if is_token(bearer) or is_token(request.cookies.get(cookie, "")):
        return None
    response = refusal(401, "Send the header 'Authorization: Bearer TOKEN', or open /?token=TOKEN.")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
