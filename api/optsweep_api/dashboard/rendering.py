"""Fills a template. Every value is escaped, and an unknown name is an error."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse

from optsweep_api.dashboard import wording
from optsweep_core.analysis.figures.options import FIGURE_OPTIONS
from optsweep_core.domain.errors import Forbidden
from optsweep_core.domain.limits import size_text
from optsweep_core.domain.service.downloads import download_name
from optsweep_core.domain.service.users import User
from optsweep_core.domain.text import cells, labels
from optsweep_core.domain.values import value_text

TEMPLATES = Environment(
    loader=PackageLoader("optsweep_api.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def _controls(user: User, owner: str) -> bool:
    try:
        user.require_control(owner, "thing")
    except Forbidden:
        return False
    return True


TEMPLATES.tests["in_control_of"] = _controls
TEMPLATES.globals |= {"download_name": download_name, "figure_options": FIGURE_OPTIONS}
TEMPLATES.filters |= {
    "ago": wording.ago,
    "cell": cells.measure_text,
    "counted": labels.counted,
    "duration": wording.duration,
    "exact": value_text,
    "heading": wording.heading,
    "level": lambda value, factor: labels.level_text(factor, value),
    "size": size_text,
}


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    html = TEMPLATES.get_template(f"{template}.html").render(
        request=request,
        # The gate sets neither on a request that it refuses.
        user=getattr(request.state, "user", None),
        tokens_on=getattr(request.state, "tokens_on", False),
        **values,
    )
    # A refused spec may quote text that is not valid Unicode.
    return HTMLResponse(html.encode(errors="replace"), status, {"Cache-Control": "no-store"})


def redirect(target: str) -> RedirectResponse:
    """With 303, so that a form is never posted again."""
    return RedirectResponse(target, 303)
