"""The web application."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from photopeak.errors import RefusalError
from photopeak.server.fields import remedy
from photopeak.server.settings import Settings
from photopeak.server.storage.store import ConflictError, DiskFullError, NotFoundError, Store
from photopeak.server.web import (
    api_follow_up,
    api_images,
    api_parathyroid,
    api_review,
    api_studies,
    api_worklist,
    login,
    pages,
)
from photopeak.server.web.context import Refusal
from photopeak.server.web.guard import Guard, refusal, role_needed
from photopeak.version import VERSION

_STATUSES = {NotFoundError: 404, ConflictError: 409, DiskFullError: 507}
_SEE_THE_API = "The page /docs describes every call."


def create_app(store: Store, settings: Settings, port: int) -> FastAPI:
    app = FastAPI(
        title="Photopeak",
        version=VERSION,
        description="Every call needs the header `Authorization: Bearer TOKEN`.",
        openapi_url="/api/openapi.json",
        docs_url=None,  # FastAPI's own pages load their scripts from a CDN.
        redoc_url=None,
        # These would hand requests and errors to any OpenTelemetry set up in the environment.
        telemetry={
            "tracing": False,
            "metrics": False,
            "logs": False,
            "operation_spans": False,
            "auto_configure": False,
        },
    )
    # Browsers share cookies among a host's ports.
    app.state.store, app.state.settings, app.state.cookie = store, settings, f"photopeak-{port}"
    app.state.failed_logins = login.FailedLogins()
    for api in (api_worklist, api_studies, api_review, api_follow_up, api_images, api_parathyroid):
        app.include_router(api.router, prefix="/api", responses={"4XX": {"model": Refusal}})
    for router in (login.router, pages.router):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_middleware(Guard, store=store, web=settings.web, cookie=app.state.cookie)
    for kind in (RefusalError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refuse)
    describe = app.openapi

    def with_roles() -> dict[str, Any]:
        schema = describe()
        for path, calls in schema["paths"].items():
            for method, call in calls.items():
                call["x-role"] = role_needed(method.upper(), path)
        return schema

    app.openapi = with_roles  # type: ignore[method-assign]
    return app


async def _refuse(_request: Request, error: Exception) -> Response:
    if isinstance(error, RefusalError):
        status = _STATUSES.get(type(error), 422)
        return refusal(status, error.cause, remedy(error), error.code, error.field)
    if isinstance(error, HTTPException):
        return refusal(error.status_code, f"{error.detail}.", _SEE_THE_API)
    assert isinstance(error, RequestValidationError)
    problems = (
        f"{'.'.join(map(str, one['loc'][1:] or one['loc']))}: "
        + one["msg"].removeprefix("Value error, ")
        for one in error.errors()
    )
    field = next((str(one["loc"][1]) for one in error.errors() if one["loc"][1:]), None)
    return refusal(422, f"{'; '.join(problems)}.", "Correct that, and try again.", field=field)
