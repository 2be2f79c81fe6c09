import codecs
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optsweep_core.domain.errors import UserError
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.presets import preset_names, preset_text
from optsweep_core.domain.specs.documents import load_document
from optsweep_core.domain.specs.factors import CONTROLS, FACTORS
from optsweep_core.planning.spec import parse_spec

DATA = "n_samples: 100\nn_features: 3\ncondition_number: 10\n"
SGD = DATA + "optimizer: sgd\n"
CLEAN = {
    "n_samples": 100000,
    "n_features": 3,
    "condition_number": 10,
    "optimizer": ["adam", "lbfgs"],
    "lr": 0.001,
}
TYPED = (
    "n_samples: 1e5\nn_features: 3\ncondition_number: 10\noptimizer: [Adam, L-BFGS]\nlr: [1e-3]\n"
)


def parse(content):
    raw = content.encode() if isinstance(content, str) else content
    return parse_spec(load_document(raw, Limits()))


def runs(content):
    return list(parse(content).grid.runs())


def refusal(content):
    with pytest.raises(UserError) as caught:
        parse(content)
    return caught.value


@pytest.mark.parametrize(
    "content",
    [
        TYPED,
        TYPED.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + TYPED.encode(),
        TYPED.encode("utf-16"),
        TYPED.replace(" ", "\u00a0"),
        codecs.BOM_UTF8 + json.dumps(CLEAN, indent="\t").encode(),
        json.dumps(CLEAN | {"lr": "1e-3"}),
    ],
)
def test_a_spec_as_people_save_it_is_the_same_sweep(content):
    assert runs(content) == runs(json.dumps(CLEAN))


@pytest.mark.parametrize("content", [SGD + "lr: 0.1\nlr: 0.2", '{"lr": 0.1, "lr": 0.2}'])
def test_a_repeated_key_is_refused_by_name(content):
    assert refusal(content).field == "lr"


def test_equal_values_and_entries_make_one_run():
    assert len(runs(DATA + "lr: [0.01, 1e-2]\noptimizer: [sgd, SGD, {name: sgd}]")) == 1


@pytest.mark.parametrize(
    ("content", "suggestion"),
    [
        (SGD + "learning_rate: 0.1", "'lr'"),
        (SGD + "sead: 1", "'seed'"),
        (DATA + "optimizer: adma", "'adam'"),
        (DATA + "optimizer: {name: adam, beta_1: 0.5}", "'beta1'"),
        (SGD + "spectrum: linaer", "'linear'"),
    ],
)
def test_an_unknown_name_gets_the_nearest_known_one(content, suggestion):
    assert suggestion in refusal(content).fix


@pytest.mark.parametrize(
    ("line", "field"),
    [
        *[
            (f"lr: {bad}", "lr")
            for bad in (".nan", "NaN", "1e999", "true", "-1", "0", "[]", "[[1]]")
        ],
        ("lr: 0,01", "lr"),
        ("lr: {min: 0.1, max: 0.5}", "lr"),
        ("lr: {min: 1, max: 0.1, count: 3}", "lr"),
        ("lr: {min: 0.1, max: 1, count: 1}", "lr.count"),
        ("l2: {min: 0, max: 1, count: 3, scale: log}", "l2.min"),
        (f"seed: {2**63}", "seed"),
        ("seed: 1.5", "seed"),
        ("steps: 1000001", "steps"),
        ("width: 8", "width"),
        ("dataset: wine", "n_features"),
        ("tolerance: [0.1, 0.2]", "tolerance"),
        ('name: "a\\0b"', "name"),
    ],
)
def test_a_bad_value_is_refused_with_its_field_and_a_fix(line, field):
    error = refusal(SGD + line)
    assert (error.status, error.field) == (422, field)
    assert error.fix


def test_a_missing_factor_is_named():
    assert refusal("optimizer: sgd\nn_samples: 5\nn_features: 2").field == "condition_number"


def test_ranges_are_rounded_so_that_typed_values_match():
    grid = parse(
        "n_samples: {min: 10, max: 1000, count: 5, scale: log}\nn_features: 2\n"
        "condition_number: 1\noptimizer: sgd\nseed: {min: 0, max: 3}\n"
        "lr: {min: 1e-4, max: 1, count: 5, scale: log}\nl2: {min: 0, max: 1, count: 11}"
    ).grid
    assert [method.lr for method in grid.methods] == [1e-4, 1e-3, 1e-2, 0.1, 1]
    assert grid.levels["n_samples"] == (10, 32, 100, 316, 1000)
    assert grid.levels["seed"] == (0, 1, 2, 3)
    assert grid.levels["l2"][3] == 0.3


def test_an_entry_has_factors_of_its_own_and_labels_show_changed_options():
    found = runs(DATA + "lr: 0.1\noptimizer: [sgd, {name: momentum, momentum: [0.9, 0.99], lr: 1}]")
    assert [(run.optimizer, run.lr) for run in found] == [
        ("sgd", 0.1),
        ("momentum", 1),
        ("momentum(momentum=0.99)", 1),
    ]


def test_a_networks_shape_multiplies_only_its_own_runs():
    spec = parse(SGD + "model: [logistic, mlp]\nwidth: [4, 8]")
    shapes = [(run.model, run.width) for run in spec.grid.runs()]
    assert shapes == [("logistic", None), ("mlp", 4), ("mlp", 8)]
    assert spec.grid.total == 3


def test_a_models_entry_has_options_of_its_own_which_show_in_its_label():
    spec = parse(SGD + "depth: 2\nmodel: [logistic, mlp, {name: MLP, width: [8, 32]}]")
    found = [(run.model, run.width, run.depth, run.model_options) for run in spec.grid.runs()]
    assert found == [
        ("logistic", None, None, {}),
        ("mlp", 32, 2, {"width": 32, "depth": 2, "activation": "tanh"}),
        ("mlp(width=8)", 8, 2, {"width": 8, "depth": 2, "activation": "tanh"}),
    ]
    assert spec.grid.varied() == ["model", "width"]
    assert parse(json.dumps(spec.document)) == spec


@pytest.mark.parametrize(
    ("line", "field", "fix"),
    [
        ("model: logistik", "model", "'logistic'"),
        ("model: {name: mlp, widht: 3}", "model.widht", "'width'"),
        ("model: {name: logistic, width: 3}", "model.width", "Remove"),
        ("model: {width: 3}", "model", "name"),
        (
            "model: {name: mlp, width: {min: 1, max: 60000}, depth: {min: 1, max: 20}}",
            "model.width",
            "fewer",
        ),
        ("record: weight_nrom", "record", "'weight_norm'"),
        ("n_classes: 3", "n_classes", "logistic"),
        ("model: rosenbrock", "n_features", "Remove"),
        ("model: [rosenbrock, mlp]", "model", "of its own"),
        ("validation: 0.5\ntest: 0.5", "validation", "below 1"),
        ("test: 0.999", "test", "smaller"),
        ("search: {kind: gird}", "search.kind", "'grid'"),
        ("search: {kind: grid, trials: 3}", "search.trials", "Remove"),
    ],
)
def test_a_bad_component_is_refused_with_its_field_and_a_fix(line, field, fix):
    error = refusal(SGD + line)
    assert (error.field, fix in error.fix) == (field, True)


def test_what_is_left_to_auto_stays_null():
    (run,) = runs(SGD + "lr: auto")
    assert (run.lr, run.largest_eigenvalue, run.batch_size, run.engine) == (None,) * 4


ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
MERGES = "m0: &m0 {x: 1}\n" + "".join(
    f"m{i + 1}: &m{i + 1} {{<<: [*m{i}, *m{i}]}}\n" for i in range(60)
)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SGD + "seed: {min: 1, max: 1e6}\nlr: {min: 1, max: 2, count: 1e6}", "1,000,000,000,000"),
        (ALIASES, "aliases"),
        (MERGES, "aliases"),
        ("lr: &a [*a]", "nested"),
        ("[" * 100_000, "nested"),
        ("lr: " + "[" * 5000 + "]" * 5000, "depth"),
        ("#" * 2**21, "limit"),
        ("lr: !!python/object/apply:os.getcwd []", "constructor"),
        ("lr: [0.1\nsteps: 3", "Line 1"),
        (b"name: caf\xe9", "UTF-8"),
        ("", "empty"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_an_explosive_or_broken_document_is_refused_with_the_cause(content, cause):
    assert cause in str(refusal(content))


@pytest.mark.parametrize("name", preset_names())
def test_a_presets_clean_document_is_the_same_sweep(name):
    spec = parse(preset_text(name))
    assert spec.controls.name == name
    assert parse(json.dumps(spec.document)) == spec


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["min", "max", "count", "scale", "name"]), inner)
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.dictionaries(st.sampled_from([*FACTORS, *CONTROLS]), values, max_size=2))
def test_any_document_is_either_refused_or_expands_to_its_total(changes):
    try:
        grid = parse_spec(CLEAN | changes, Limits(max_runs=200)).grid
    except UserError:
        return
    assert 0 < len(list(grid.runs())) == grid.total <= 200


@pytest.mark.parametrize(
    "written",
    [
        {"min": 1, "max": 3},
        {"min": 1, "max": 3, "count": 3},
        {"min": 1, "max": 3, "count": 100},
        {"min": 1, "max": 100, "count": 3, "scale": "log"},
    ],
)
def test_a_range_comes_back_as_it_was_written(written):
    document = CLEAN | {"seed": written, "optimizer": [{"name": "sgd", "steps": written}]}

    clean = parse_spec(document).document

    assert clean["seed"] == clean["optimizer"][0]["steps"] == written


@pytest.mark.parametrize(
    ("typed", "line", "fix"),
    [
        ("  lr: 0.1", 5, "Remove the spaces before it"),
        ("steps:50\nlr: 0.1", 5, "`steps: 50`"),
        ("steps = 50", 5, "`steps: 50`"),
        ("lr: [0.1, 0.2\nsteps: 3\nseed: 1", 5, "Add a ]"),
        ("```", 5, "Markdown"),
        ("lr: 0.1, 0.01", None, "[0.1, 0.01]"),
        ("seed: 0-2", None, "{min: 0, max: 2}"),
        ("lr: {min:0.001, max:1, count:3}", None, "min: 0.001"),
        ("beta1: 0.8", None, "{name: adam, beta1: 0.8}"),
    ],
)
def test_a_slip_of_the_hand_gets_its_fix(typed, line, fix):
    refused = refusal(DATA + "optimizer: adam\n" + typed)
    assert fix in str(refused)
    assert line in (None, refused.line)


def test_optimizers_between_commas_get_the_list_that_was_meant():
    assert "[adam, momentum]" in str(refusal(DATA + "optimizer: adam, momentum"))
