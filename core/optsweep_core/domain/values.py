"""The rules for one typed value, shared by factors, optimizer options and filters."""

import math
import re
from decimal import Decimal, InvalidOperation
from typing import Literal

from pydantic import BaseModel, ConfigDict

from optsweep_core.domain.errors import Invalid, nearest, shown

Scalar = bool | int | float | str | None

LARGEST_WHOLE = 2**63 - 1
AUTO, NONE = "auto", "none"
TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# Options reach code that we did not write, so a word can never be a path or a dotted name.
WORD = re.compile(r"[A-Za-z0-9_-]{1,64}")
CONTROL = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
LONGEST_TEXT = 200


def squeezed(name: str) -> str:
    """A name without case or separators, so that `L-BFGS` is `lbfgs`."""
    return re.sub(r"[\s_-]", "", name).lower()


def rounded(number: float) -> float:
    """Twelve digits, so that a typed value equals the same value from a range."""
    return float(f"{number:.12g}") + 0.0


class Rule(BaseModel):
    """What a factor or an option accepts. `any` is a number, a truth value or a word."""

    model_config = ConfigDict(frozen=True)

    type: Literal["float", "int", "bool", "word", "text", "any"]
    default: Scalar = None
    description: str = ""
    ge: int | float | None = None
    gt: int | float | None = None
    le: int | float | None = None
    lt: int | float | None = None
    choices: tuple[str, ...] = ()
    auto: bool = False
    """Whether `auto`, `none` or null is accepted. All are kept as null."""
    null_word: str = AUTO
    """How that null is spelled for a reader."""

    def parse(self, value: object, field: str) -> Scalar:
        word = value.strip().lower() if isinstance(value, str) else None
        spellings = (AUTO,) if self.type == "text" else (AUTO, "null", NONE)
        if NONE in self.choices and (value is None or word == NONE):
            return NONE
        if self.auto and (value is None or word in spellings):
            return None
        try:
            return self._convert(value)
        except OverflowError:
            fix = f"Give at most {LARGEST_WHOLE:,}"
            raise Invalid(f"{shown(value)} is too large", field=field, fix=fix) from None
        except (ValueError, ArithmeticError):
            near = self.choices and word
            fix = nearest(word, self.choices) if near else f"Give {self.wanted()}"
            cause = "it has no value" if value is None else f"{shown(value)} is not allowed"
            raise Invalid(cause, field=field, fix=fix) from None

    def wanted(self) -> str:
        """The rule in words."""
        kind = {
            "float": "a finite number",
            "int": "a whole number",
            "bool": "true or false",
            "word": f"one of {', '.join(self.choices)}" if self.choices else "a single word",
            "text": f"one line of text, of at most {LONGEST_TEXT} characters",
            "any": "a number, true, false or a single word",
        }[self.type]
        ends = {"at least": self.ge, "above": self.gt, "at most": self.le, "below": self.lt}
        bounds = " and ".join(f"{k} {value_text(v)}" for k, v in ends.items() if v is not None)
        return f"{kind} {bounds}".strip() + (f", or {self.null_word}" if self.auto else "")

    def _convert(self, value: object) -> Scalar:
        if not isinstance(value, bool | int | float | str):
            raise ValueError
        text = str(value).strip()
        if self.type == "any":
            for guess in ("int", "float", "bool"):
                try:
                    return Rule(type=guess)._convert(value)
                except (ValueError, ArithmeticError):
                    continue
        if self.type in ("int", "float"):
            return self._number(text)
        if self.type == "bool" and text.lower() in TRUTH:
            return TRUTH[text.lower()]
        if self.type == "text" and 0 < len(text) <= LONGEST_TEXT and not CONTROL.search(text):
            return text
        for choice in self.choices:
            if squeezed(choice) == squeezed(text):
                return choice
        free_word = self.type in ("word", "any") and not self.choices and isinstance(value, str)
        if free_word and WORD.fullmatch(text):
            return text
        raise ValueError

    def _number(self, text: str) -> int | float:
        try:
            exact = Decimal(text)
        except InvalidOperation:
            raise ValueError from None
        number: int | float = rounded(float(exact))
        if not math.isfinite(number):
            raise ValueError
        if self.type == "int":
            if exact > LARGEST_WHOLE and self.le is None:
                raise OverflowError
            if exact != exact.to_integral_value() or abs(exact) > LARGEST_WHOLE:
                raise ValueError
            number = int(exact)
        if (
            (self.ge is not None and number < self.ge)
            or (self.gt is not None and number <= self.gt)
            or (self.le is not None and number > self.le)
            or (self.lt is not None and number >= self.lt)
        ):
            raise ValueError
        return number


def value_text(value: Scalar) -> str:
    """A value as a spec or a filter would spell it."""
    if value is None:
        return AUTO
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)
