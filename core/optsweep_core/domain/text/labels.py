"""How factors, values and counts are spelled for a reader."""

import textwrap
from collections.abc import Iterable, Mapping

from optsweep_core.domain.specs.factors import FACTORS
from optsweep_core.domain.values import NONE, Scalar, value_text

RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
AXIS_TITLES = {
    "condition_number": "Condition number κ",
    "n_samples": "Samples n",
    "n_features": "Features d",
    "lr": "Learning rate",
    "lr_scale": "Learning rate scale",
    "lr_schedule": "Learning rate schedule",
    "ema_decay": "EMA decay",
    "l2": "L2 penalty",
    "dataset": "Data set",
}
SYMBOLS = {"condition_number": "κ", "n_samples": "n", "n_features": "d"}
SELF_EXPLAINED = ("optimizer", "model", "dataset", "hardware", "seconds_basis", "dtype", "device")


def axis_title(factor: str) -> str:
    return AXIS_TITLES.get(factor) or factor.replace("_", " ").replace(".", " ").capitalize()


def power_text(exponent: int) -> str:
    return f"10{str(exponent).translate(RAISED)}"


def number_text(number: float, digits: int = 3) -> str:
    if number == 0 or 1e-3 <= abs(number) < 1e4:
        return value_text(float(f"{number:.{digits}g}"))
    mantissa, exponent = f"{number:.{digits - 1}e}".split("e")
    lead = value_text(float(mantissa))
    return power_text(int(exponent)) if lead == "1" else f"{lead}×{power_text(int(exponent))}"


def level_text(factor: str, value: Scalar) -> str:
    """One value of a factor. Null is `auto` where the factor takes that, and else absent."""
    if value is None:
        return FACTORS[factor].null_word if factor in FACTORS and FACTORS[factor].auto else NONE
    if isinstance(value, bool) or not isinstance(value, int | float) or factor == "seed":
        return value_text(value)
    if isinstance(value, int):
        return number_text(value, len(str(value)))
    # A typed value keeps its digits, so that neighbours differ. One from a log range has twelve.
    return number_text(value, 9 if float(f"{value:.9g}") == value else 4)


def group_text(values: Mapping[str, Scalar]) -> str:
    """A group, as in `adam, κ = 100`."""
    parts = (
        level_text(name, value)
        if name in SELF_EXPLAINED
        else f"{SYMBOLS.get(name, name)} = {level_text(name, value)}"
        for name, value in values.items()
    )
    return ", ".join(parts) or "all runs"


def percent(share: float) -> str:
    """A share that is never rounded to none or all."""
    share = round(share, 12)
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str], most: int = 6, last: str = "and") -> str:
    words = list(items)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return f" {last} ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def sentences(*parts: str | None) -> str | None:
    return " ".join(filter(None, parts)) or None


def shortened(text: str, length: int) -> str:
    """Cut in the middle, since labels often differ only at their end."""
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def folded(text: str, width: int) -> str:
    """At most three lines, broken between an optimizer's name and its options where need be."""
    lines = textwrap.wrap(shortened(text.replace("(", " ("), 3 * width), width)
    return "\n".join(lines).replace(" (", "(")
