"""The options of an upload, as the form that the server takes."""

from collections.abc import Mapping
from typing import Any

from optsweep.specs import plain
from optsweep_core.domain.errors import Invalid, nearest
from optsweep_core.domain.service.datasets import UploadOptions

OPTIONS = tuple(UploadOptions.model_fields)


def form_fields(options: Mapping[str, Any]) -> dict[str, list[str]]:
    """A misspelt option is refused here, before a large file is sent for nothing."""
    fields = {}
    for name, given in options.items():
        if name not in OPTIONS:
            raise Invalid("an upload has no such option", field=name, fix=nearest(name, OPTIONS))
        if (value := plain(given)) is not None:
            fields[name] = [str(one) for one in (value if isinstance(value, list) else [value])]
    return fields
