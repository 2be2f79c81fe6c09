"""A figure from the server, which a notebook shows as it is."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from optsweep_core.domain.errors import Invalid

FigureFormat = Literal["png", "svg", "pdf"]
MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml", "pdf": "application/pdf"}
# Figures are drawn at twice a screen's density.
NOTEBOOK_WIDTH = 700


@dataclass(frozen=True)
class Figure:
    name: str
    format: FigureFormat
    content: bytes = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        path = Path(path)
        if (ending := path.suffix[1:].lower()) in MEDIA_TYPES and ending != self.format:
            fix = f"Ask for the figure with format={ending!r}"
            raise Invalid(f"This figure is {self.format}, and {path.name} would not open", fix=fix)
        path.write_bytes(self.content)
        return path

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        data = self.content if self.format == "svg" else base64.b64encode(self.content)
        return {MEDIA_TYPES[self.format]: data.decode()}, {"image/png": {"width": NOTEBOOK_WIDTH}}
