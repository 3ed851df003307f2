"""The pages. They hold no patient's data themselves: their scripts fetch it from the API."""

import json

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from photopeak.anatomy import Site
from photopeak.findings import suggestions
from photopeak.pages import environment_of
from photopeak.parathyroid import CALCIUM, CONTEXTS, PTH
from photopeak.reporting import lesion_noun
from photopeak.server.fields import LABELS
from photopeak.version import VERSION

router = APIRouter()
_templates = environment_of("photopeak.server.web")


def page(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    text = _templates.get_template(template).render(
        values,
        user=getattr(request.state, "user", None),
        role=getattr(request.state, "role", ""),
        csrf=getattr(request.state, "page_token", ""),
        version=VERSION,
    )
    return HTMLResponse(text, status)


@router.get("/")
def worklist_page(request: Request) -> HTMLResponse:
    return page(request, "worklist.html")


@router.get("/studies/{study_id}")
def study_page(request: Request, study_id: str) -> HTMLResponse:
    settings = request.app.state.settings
    destination, archive = settings.destination, settings.archive
    title = destination.ae_title if destination else ""
    sites = {
        site: {
            "label": site.label,
            "title": lesion_noun(site).capitalize(),
            "locations": list(suggestions(site).items()),
        }
        for site in Site
    }
    return page(
        request,
        "study.html",
        study_id=study_id,
        destination=title,
        archive=archive.ae_title if archive else "",
        labels=LABELS,
        sites=json.dumps(sites),
    )


@router.get("/parathyroid")
def parathyroid_page(request: Request) -> HTMLResponse:
    return page(request, "parathyroid.html", calcium=CALCIUM, pth=PTH, contexts=CONTEXTS)


@router.get("/docs")
def api_page(request: Request) -> HTMLResponse:
    return page(request, "api.html", schema=request.app.openapi())
