"""Turns a JSON or YAML spec into plain data, refusing what would be lost or would explode."""

import json
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from optsweep_core.domain.errors import Invalid, TooLarge, shown
from optsweep_core.domain.limits import Limits, size_text
from optsweep_core.domain.specs.slips import at_line, first_slip, with_spaces

DEEPEST = 12


class _Constructor(SafeConstructor):
    """Keeps a name such as 2027-01-02 as the text that was typed."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def check_spec_size(size: int, limits: Limits) -> None:
    if size > limits.max_spec_bytes:
        cause = f"The spec is over the limit of {size_text(limits.max_spec_bytes)}"
        raise TooLarge(cause, fix="Write long lists as ranges")


def load_document(content: bytes, limits: Limits) -> dict[str, Any]:
    check_spec_size(len(content), limits)
    try:
        text = content.decode(json.detect_encoding(content))
        try:
            document = json.loads(text, object_pairs_hook=_unique_keys)
        except json.JSONDecodeError:
            document = _load_yaml(text, limits)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(f"Line {line} of the spec is not UTF-8", fix="Save it as UTF-8") from None
    except RecursionError:
        raise Invalid("The spec is nested too deeply", fix="Use flat lists") from None
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = f"is not valid JSON or YAML: {error.problem or error.context}"
        fix = "Check its indentation, commas and quotes, and those of the line above"
        raise first_slip(text) or at_line(text, mark.line + 1 if mark else 1, cause, fix) from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        # A tag such as `!!bool` on other text surfaces as any of these.
        raise Invalid(f"The spec is not valid JSON or YAML: {shown(str(error))}") from None
    if not isinstance(document, dict):
        fix = "Write it as keys and values, such as `optimizer: adam`"
        raise first_slip(text) or Invalid("The spec is empty or not a mapping", fix=fix)
    return document


def line_of(content: bytes, field: str) -> int | None:
    """The line of a field such as `optimizer.beta1`, in a spec that has loaded.

    Where several entries have that key, it is the line of the part that they share.
    """
    text, line = content.decode(json.detect_encoding(content)), None
    nodes = []
    with suppress(YAMLError):
        nodes = [_yaml().compose(text)] if "\n" in text.strip() else []
    for part in field.split("."):
        items = [
            one
            for node in nodes
            for one in (node.value if isinstance(node, SequenceNode) else [node])
        ]
        pairs = [pair for one in items if isinstance(one, MappingNode) for pair in one.value]
        if len(found := [(key, value) for key, value in pairs if key.value == part]) != 1:
            break
        line, nodes = found[0][0].start_mark.line + 1, [found[0][1]]
    return line


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise _repeated(key)
        mapping[key] = value
    return mapping


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.max_depth = DEEPEST
    return yaml


def _load_yaml(text: str, limits: Limits) -> Any:
    yaml = _yaml()
    # Text pasted from a page or a paper brings no-break spaces, which YAML takes for letters.
    root = yaml.compose(text.replace("\u00a0", " "))
    if root is None:
        return None
    if _expanded_size(root, {}, text) > limits.max_spec_bytes:
        raise Invalid("The spec's aliases expand past its size limit", fix="Use ranges instead")
    return yaml.constructor.construct_document(root)


def _check_keys(keys: list[ScalarNode], text: str) -> None:
    """Within braces, `min:1` is one key to YAML."""
    seen = set()
    for key in keys:
        line = key.start_mark.line + 1
        if ":" in key.value and not key.style:
            fix = f"Write `{with_spaces(text.splitlines()[line - 1][:300])}`"
            raise at_line(text, line, "lacks a space after a colon", fix)
        if key.value in seen:
            refusal = _repeated(key.value)
            refusal.line = line
            raise refusal
        seen.add(key.value)


def _repeated(key: str) -> Invalid:
    return Invalid("the key appears twice", field=key[:60], fix="Put its values in one list")


def _expanded_size(node: Node, sizes: dict[int, int], text: str) -> int:
    """The size with every alias written out, found without writing any out. It checks the keys."""
    if isinstance(node, ScalarNode):
        return len(node.value) + 1
    if id(node) not in sizes:
        children = node.value
        if isinstance(node, MappingNode):
            _check_keys([key for key, _ in children if isinstance(key, ScalarNode)], text)
            children = [half for pair in children for half in pair]
        sizes[id(node)] = 1 + sum(_expanded_size(child, sizes, text) for child in children)
    return sizes[id(node)]
