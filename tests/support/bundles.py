"""Bundles, changed as damage or a forger would."""

import io
import json
from zipfile import ZIP_DEFLATED, ZipFile


def repacked(content, change):
    """`change` is given the files by name, and edits them in place."""
    with ZipFile(io.BytesIO(content)) as bundle:
        files = {name: bundle.read(name) for name in bundle.namelist()}
    change(files)
    with ZipFile(packed := io.BytesIO(), "w", ZIP_DEFLATED) as bundle:
        for name, data in files.items():
            bundle.writestr(name, data)
    return packed.getvalue()


def in_manifest(**fields):
    def change(files):
        files["manifest.json"] = json.dumps(json.loads(files["manifest.json"]) | fields)

    return change


def in_last_run(**fields):
    def change(files):
        *others, last = files["runs.jsonl"].decode().splitlines()
        files["runs.jsonl"] = "\n".join([*others, json.dumps(json.loads(last) | fields)])

    return change


def in_file(name, edit):
    return lambda files: files.update({name: edit(files[name])})
