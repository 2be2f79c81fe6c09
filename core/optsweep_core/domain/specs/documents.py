"""Turns a JSON or YAML spec into plain data, refusing what would be lost or would explode."""

import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from optsweep_core.domain.errors import Invalid, TooLarge, shown
from optsweep_core.domain.limits import Limits, size_text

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
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        reason = error.problem or error.context
        fix = "Start comments with #, not //" if re.search(r"(^|\s)//", text) else None
        raise Invalid(f"The spec is not valid JSON or YAML{place}: {reason}", fix=fix) from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        # A tag such as `!!bool` on other text surfaces as any of these.
        raise Invalid(f"The spec is not valid JSON or YAML: {shown(str(error))}") from None
    if not isinstance(document, dict):
        fix = "Write it as keys and values, such as `optimizer: adam`"
        raise Invalid("The spec is empty or not a mapping", fix=fix)
    return document


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise Invalid("the key appears twice", field=key[:60], fix="Put its values in one list")
        mapping[key] = value
    return mapping


def _load_yaml(text: str, limits: Limits) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.max_depth = DEEPEST
    # Text pasted from a page or a paper brings no-break spaces, which YAML takes for letters.
    root = yaml.compose(text.replace("\u00a0", " "))
    if root is None:
        return None
    if _expanded_size(root, {}) > limits.max_spec_bytes:
        raise Invalid("The spec's aliases expand past its size limit", fix="Use ranges instead")
    return yaml.constructor.construct_document(root)


def _expanded_size(node: Node, sizes: dict[int, int]) -> int:
    """The size with every alias written out, found without writing any out."""
    if isinstance(node, ScalarNode):
        return len(node.value) + 1
    if id(node) not in sizes:
        children = node.value
        if isinstance(node, MappingNode):
            _unique_keys([(k.value, v) for k, v in children if isinstance(k, ScalarNode)])
            children = [half for pair in children for half in pair]
        sizes[id(node)] = 1 + sum(_expanded_size(child, sizes) for child in children)
    return sizes[id(node)]
