"""What every request passes before anything reads its body. Whatever is not let in is refused."""

import hashlib
import hmac
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from photopeak.imaging.limits import MAX_UNPACKED_BYTES
from photopeak.server import accounts
from photopeak.server.settings import Web
from photopeak.server.store import Store

_LARGEST_BODY_BYTES = 100_000
_UPLOAD = ("POST", "/api/studies")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'; "
    "base-uri 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
SELF_CONTAINED = {"Content-Security-Policy": "frame-ancestors 'none'"}
"""The headers for a report, which holds its own style, script and policy."""
_USE_OUR_PAGES = "Reload the page, and try again."


def refusal(status: int, cause: str, remedy: str) -> Response:
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"cause": cause, "remedy": remedy}, status, challenge)


def csrf_token(session: str) -> str:
    return hmac.new(session.encode(), b"csrf", hashlib.sha256).hexdigest()


class Guard:
    def __init__(self, app: ASGIApp, store: Store, web: Web, cookie: str) -> None:
        self._app, self._store, self._web, self._cookie = app, store, web, cookie

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        objection = await run_in_threadpool(self._objection, Request(scope))
        await (objection or self._app)(scope, receive, with_headers)

    def _objection(self, request: Request) -> Response | None:
        path, headers = request.scope["path"], request.headers
        if request.client is None or not self._web.admits(request.client.host):
            return refusal(403, "This address is not an allowed caller.", "Ask to have it added.")
        is_change = request.method not in ("GET", "HEAD")
        if is_change and _is_from_another_site(request):
            return refusal(403, "The request came from another site.", _USE_OUR_PAGES)
        if "transfer-encoding" in headers:
            return refusal(411, "The request does not state its length.", "Send Content-Length.")
        limit = MAX_UNPACKED_BYTES if (request.method, path) == _UPLOAD else _LARGEST_BODY_BYTES
        if int(headers.get("content-length", 0)) > limit:
            return refusal(413, f"The request is over {limit:,} bytes.", "Send less.")
        if path == "/login" or path.startswith("/static/"):
            return None

        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        session = None if scheme.lower() == "bearer" else request.cookies.get(self._cookie, "")
        user = accounts.user_of(self._store, bearer.strip() if session is None else session)
        if user is None:
            if path.startswith("/api/") or is_change:
                return refusal(401, "You are not logged in.", "Log in, or send a Bearer token.")
            return RedirectResponse(f"/login?next={quote(path)}", 303)
        request.state.user, request.state.session = user, session or ""
        # A browser sends the cookie by itself, so a change must also show that our page made it.
        shown = headers.get("x-csrf-token", "").encode()
        if is_change and session and not hmac.compare_digest(shown, csrf_token(session).encode()):
            return refusal(403, "The request lacks its page's token.", _USE_OUR_PAGES)
        return None


def _is_from_another_site(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
