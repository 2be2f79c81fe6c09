"""What the docs show exists, and what exists is in the docs."""

import inspect
import re
import shlex

import pytest
import typer

from optsweep import Client
from optsweep.specs import SpecText
from optsweep_cli.commands import app
from optsweep_core.domain.components import ModelInfo, OptimizerInfo
from optsweep_core.domain.values import Rule, squeezed
from optsweep_core.planning.spec import parse_spec
from tests.docs.pages import BLOCKS, PAGES, ROOT

COMMAND = typer.main.get_command(app)
SPEC = re.compile(r'^(?:optimizer:|(?:\{.*|  )"optimizer":)', re.MULTILINE)
TYPED = re.compile(r"(?:^|\$\(|&& |^\w+=\S+ )optsweep ([a-z][^#|&>)\n]*)", re.MULTILINE)
SPECS = {
    block.place: block.text
    for block in BLOCKS
    if block.language in ("yaml", "json") and block.mark != "not a spec" and SPEC.search(block.text)
} | {file.name: file.read_text(encoding="utf-8") for file in (ROOT / "examples").glob("*.yaml")}
PLUGIN_SOURCES = [block.text for block in BLOCKS if block.language == "python"] + [
    file.read_text(encoding="utf-8") for file in (ROOT / "examples").glob("*.py")
]


def shown_plugins():
    """Each optimizer and model that the docs define, described without loading torch."""
    pattern = r"class (\w+)\(\S*Optimizer\):.*?def __init__\((.*?)\):"
    for name, arguments in re.findall(pattern, "\n".join(PLUGIN_SOURCES), re.DOTALL):
        options = dict.fromkeys(set(re.findall(r"(\w+)=", arguments)) - {"lr"}, Rule(type="any"))
        unknown = dict.fromkeys(("family", "description", "memory", "cost_per_step"), "")
        yield OptimizerInfo(
            name=squeezed(name), options=options, default_lr=1, plugin=True, **unknown
        )
    pattern = r"@optsweep.model\ndef (\w+)\((.*?)\)(?: -> \S+)?:"
    for name, arguments in re.findall(pattern, "\n".join(PLUGIN_SOURCES)):
        names = {re.match(r" ?(\w*)", argument)[1] for argument in arguments.split(",")}
        options = dict.fromkeys(names - {"data", ""}, Rule(type="any"))
        uses_data = "data" in names
        facts = {"options": options, "uses_data": uses_data, "classifier": uses_data}
        yield ModelInfo(name=name, description="", plugin=True, **facts)


def leaves(command=COMMAND, path=()):
    for name, child in getattr(command, "commands", {}).items():
        yield (*path, name), child
        yield from leaves(child, (*path, name))


def flags(command):
    return {flag for parameter in command.params for flag in parameter.opts if flag[0] == "-"}


@pytest.mark.parametrize("place", SPECS)
def test_every_spec_that_is_shown_parses(place):
    document = SpecText.parse(SPECS[place].encode(), ROOT).document
    if "dataset" in document:
        document["dataset"] = "uploaded"
    assert parse_spec(document, plugins=shown_plugins()).grid.total


def test_every_command_that_is_shown_exists_with_its_options():
    commands = dict(leaves())
    for block in (block for block in BLOCKS if block.language in ("sh", "bash")):
        for words in map(shlex.split, TYPED.findall(block.text.replace("\\\n", " "))):
            command = commands.get(tuple(words[:2])) or commands.get(tuple(words[:1]))
            assert command, f"{block.place}: {words}"
            given = {word.partition("=")[0] for word in words if re.match(r"--|-\w$", word)}
            assert given <= flags(command) | {"--help"}, f"{block.place}: {words}"


def test_the_command_reference_has_every_command_and_option():
    page = (ROOT / "docs/command.md").read_text(encoding="utf-8")
    for path, command in leaves():
        assert f"`{' '.join(path)}" in page
        assert [flag for flag in flags(command) if flag[1] == "-" and flag not in page] == []


def test_the_client_reference_has_every_method():
    page = (ROOT / "docs/client.md").read_text(encoding="utf-8")
    methods = [name for name, _ in inspect.getmembers(Client) if not name.startswith("_")]
    assert [name for name in methods if f"`{name}(" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
