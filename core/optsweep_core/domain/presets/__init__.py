"""Presets are the ordinary spec files in this folder."""

from importlib.resources import files

from optsweep_core.domain.errors import NotFound, nearest, shown


def preset_names() -> list[str]:
    names = (file.name for file in files(__name__).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def preset_text(name: str) -> str:
    if name not in preset_names():
        raise NotFound(f"There is no preset {shown(name)}", fix=nearest(name, preset_names()))
    return (files(__name__) / f"{name}.yaml").read_text(encoding="utf-8")
