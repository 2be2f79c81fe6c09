import csv
import io
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import polars as pl
import pytest
from PIL import Image

from optsweep_core.analysis import registry
from optsweep_core.analysis.figures.styles import optimizer_styles
from optsweep_core.analysis.registry import render, summarize
from optsweep_core.analysis.tables import csv_bytes
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.service.replies import Summary
from optsweep_core.domain.specs.factors import FACTORS
from optsweep_core.optimizers import OPTIMIZERS
from tests.analysis.sources import executed, made_up
from tests.support.required import require

pytestmark = pytest.mark.filterwarnings("error")

NAMES = [info.name for info in registry.summary_infos()]
HOSTILE = ["=1+1", "<b>x</b>", r"$\frac$", "a_b & c%", "../x", "_x", "[1]"]
TWELVE = ["sgd", "heavy_ball", "nesterov", "adam", "lbfgs", "bfgs", "newton"]
TWELVE += [{"name": "momentum", "momentum": [0.1, 0.3, 0.5, 0.9, 0.99]}]


def words(report):
    """All the text in a report's figure."""
    return " ".join(" ".join(ElementTree.fromstring(render(report, "svg")).itertext()).split())


@pytest.fixture(scope="module")
def sweeps():
    sharp = {"record": "sharpness", "record_every": 10}
    twelve = executed(
        **sharp, optimizer=TWELVE, condition_number=[10, 100], lr_scale=[1, 3], seed=[0, 1]
    )
    return {
        "one run": executed(n_features=1, condition_number=1, noise=0, steps=1, **sharp),
        "all diverged": executed(condition_number=1e4, lr=0.1, steps=500, **sharp),
        "twelve optimizers": twelve,
        "none done": twelve.unfinished(0),
    }


@pytest.mark.parametrize("case", ["one run", "all diverged", "twelve optimizers", "none done"])
# `tuning` reads no grid. The tests of searches have its table and figure.
@pytest.mark.parametrize("name", [name for name in NAMES if name != "tuning"])
def test_every_summary_gives_a_table_and_a_figure_or_a_reason(sweeps, name, case):
    report = summarize(name, sweeps[case])

    found = Summary.model_validate_json(json.dumps(report.summary.model_dump(), allow_nan=False))
    lines = list(csv.DictReader(io.StringIO(render(report, "csv").decode())))
    figure = words(report)

    assert "too many to draw" not in figure
    if found.rows:
        assert len(lines) == len(found.rows)
        # A comparison's LaTeX has a row for each optimizer, with its problems side by side.
        across = len({row["optimizer"] for row in found.rows}) if name == "compare" else 0
        assert render(report, "tex").count(b"\\\\\n") > (across or len(found.rows))
    else:
        assert case != "twelve optimizers"
        assert found.verdict == lines[0]["verdict"]
        assert found.verdict in figure
    assert ("All runs diverged" in figure) == (case == "all diverged")
    assert ("Partial: 0 of 96 runs" in figure) == (case == "none done")


def test_figures_are_the_same_bytes_from_any_thread(small_study):
    report = summarize("final-loss", small_study)

    with ThreadPoolExecutor(6) as pool:
        files = list(pool.map(lambda form: render(report, form), ["png", "svg", "pdf"] * 2))

    assert files[:3] == files[3:]
    assert Image.open(io.BytesIO(files[0])).width == 1400
    assert files[2].startswith(b"%PDF")


def test_a_group_in_which_all_runs_diverged_is_marked(small_study):
    assert "× marks a group in which all runs diverged" in words(
        summarize("oscillation", small_study)
    )


def test_close_levels_keep_labels_of_their_own():
    source = made_up(noise=[0, 1], lr=[0.1, 0.1000001])

    assert "lr = 0.1000001" in words(summarize("divergence", source, by=["noise", "lr"]))


def test_a_table_too_large_to_draw_says_so(small_study):
    report = summarize("cost", small_study, by=small_study.varied)

    assert len(report.summary.rows) == 216
    assert "216 groups are too many to draw" in words(report)


@pytest.mark.parametrize(
    ("name", "metric"),
    [("cost", None), *((name, "seconds") for name in ("effects", "profile", "scaling"))],
)
def test_projected_seconds_are_labelled_in_every_format(small_study, name, metric):
    report = summarize(name, small_study, parameters={"metric": metric} if metric else {})

    assert "projected" in words(report)
    assert b"projected" in render(report, "tex")
    assert b"projected" in render(report, "csv")


def test_a_partial_csv_says_so(small_study):
    table = pl.read_csv(render(summarize("cost", small_study.unfinished(20)), "csv"))

    assert not table["complete"].any()


def test_each_optimizer_has_one_look_whatever_the_order_or_the_sweep():
    looks = optimizer_styles(OPTIMIZERS)

    assert len(set(looks.values())) == len(OPTIMIZERS)
    assert looks == optimizer_styles(reversed(OPTIMIZERS))
    assert looks["adam"] == optimizer_styles(["adam"])["adam"]
    assert len({look.colour for look in optimizer_styles(list(OPTIMIZERS)[-12:]).values()}) == 12


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_text_in_a_figure(text):
    source = made_up(name=text, dataset=[text, "other"], optimizer="sgd")

    assert words(summarize("divergence", source)).count(text) == 2


def test_users_text_stays_text_in_a_spreadsheet():
    texts = ["=1+1", "+1", "-1", "@x", " =1", "\t1", "a=b", 'x,"y"', None]

    lines = csv.reader(io.StringIO(csv_bytes(pl.DataFrame({"a": texts, "b": -1.5})).decode()))

    guarded = ["'=1+1", "'+1", "'-1", "'@x", "' =1", "'\t1", "a=b", 'x,"y"', ""]
    assert list(lines) == [["a", "b"], *([text, "-1.5"] for text in guarded)]


def hostile_table():
    source = made_up(name=" ".join(HOSTILE), dataset=HOSTILE, optimizer="sgd")
    return render(summarize("cost", source, by=["dataset"]), "tex")


def test_users_text_is_escaped_in_latex():
    table = hostile_table().decode()

    for escaped in (r"\$\textbackslash{}frac\$", r"a\_b \& c\%", r"\textless{}b", "{[}1{]}"):
        assert table.count(escaped) == 2


def test_every_table_compiles_in_latex(small_study, tmp_path):
    require(shutil.which("pdflatex"), "pdflatex is not installed")
    tables = [hostile_table(), *(render(summarize(name, small_study), "tex") for name in NAMES)]
    head = rb"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "all.tex").write_bytes(b"\n".join([head, *tables, rb"\end{document}"]))

    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")

    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout


def test_no_parameter_could_be_taken_for_a_filter():
    assert not set(registry.PARAMETERS) & {*FACTORS, "by", "rule"}


def test_matplotlib_loads_only_for_a_figure():
    script = (
        "import sys; from optsweep_core.analysis import registry; "
        "assert 'matplotlib' not in sys.modules; "
        "registry.warm_up(); assert 'matplotlib' in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(("limit", "things"), [("MOST_GROUPS", "groups"), ("MOST_ROWS", "rows")])
def test_a_summary_past_its_bounds_is_refused(small_study, monkeypatch, limit, things):
    monkeypatch.setattr(registry, limit, 3)
    with pytest.raises(Invalid, match=f"{things}, and the limit is 3"):
        summarize("outcomes", small_study, by=["optimizer"])
