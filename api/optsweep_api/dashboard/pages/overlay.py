"""The curves of the runs that the reader has chosen."""

from fastapi import APIRouter, Request, Response

from optsweep_api.dashboard.rendering import page
from optsweep_api.dashboard.view import PageQuery
from optsweep_api.dependencies import Shared
from optsweep_api.problems import describe
from optsweep_api.routes.traces import chosen_runs
from optsweep_core.analysis.figures.options import FIGURE_OPTIONS, FigureOptions
from optsweep_core.analysis.overlay import legend_labels, metrics_of, overlay
from optsweep_core.analysis.registry import FIGURE_FORMATS
from optsweep_core.analysis.trace_columns import WORK
from optsweep_core.domain.errors import Invalid, NotFound
from optsweep_core.domain.values import AUTO, Rule

router = APIRouter()


@router.get("/overlay")
def overlay_page(request: Request, services: Shared) -> Response:
    view = PageQuery.of(request).only("run", "metric", "x", *FIGURE_OPTIONS)
    runs, problem = [], None
    try:
        if given := view.values("run"):
            view = view.set(run=",".join(given))
            runs = chosen_runs(services, given)
            work = str(Rule(type="word", choices=tuple(WORK)).parse(view.get("x", "passes"), "x"))
            # An image cannot say why it was refused, so that is found out here.
            form = "svg" if view.only("x_range", "y_range").pairs else "csv"
            overlay(
                runs, view.get("metric", AUTO), work, form, FigureOptions.among(dict(view.pairs))
            )
    except (Invalid, NotFound) as error:
        problem = describe(error)
    return page(
        request,
        "overlay",
        problem.status if problem else 200,
        view=view,
        runs=runs,
        labels=legend_labels(runs),
        metrics=metrics_of(runs),
        works=list(WORK),
        endings=[*FIGURE_FORMATS, "csv"],
        problem=problem,
    )
