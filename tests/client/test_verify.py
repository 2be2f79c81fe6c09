"""Export, import and verify, as commands."""

from pathlib import Path

import numpy as np

from tests.support.bundles import in_file, in_last_run, in_manifest, repacked


def changed(change):
    Path("changed.zip").write_bytes(repacked(Path("grid.zip").read_bytes(), change))
    return "changed.zip"


def test_a_bundle_is_verified_and_a_changed_result_is_found(remote, grid, client):
    remote("export", grid.id, "-o", "grid.zip")
    before = len(client.sweeps())
    assert "All results agree, to rounding: 12 runs" in remote("verify", "grid.zip").out
    assert len(client.sweeps()) == before

    found = remote("verify", changed(in_last_run(final_loss=0.5)), "--json", status=1).json
    assert [(one["run"], one["field"]) for one in found["differences"]] == [(12, "final_loss")]
    # After the file's header and the first step's number comes the first loss.
    forged = in_file("traces.npy", lambda data: data[:136] + np.float64(7).tobytes() + data[144:])
    assert "loss at step 0" in remote("verify", changed(forged), status=1).out
    assert remote("import", "grid.zip", "--json").json["imported"]
    assert "whole sweep" in remote("export", grid.id, "lr=1", "-o", "grid.zip", status=2).err
    remote("export", 10**9, "-o", "grid.zip", status=3)
    assert sorted(file.name for file in Path().iterdir()) == ["changed.zip", "grid.zip"]


def test_a_local_verify_leaves_the_data_folder_alone_and_asks_for_missing_code(
    command, client, grid, tmp_path
):
    client.export_bundle(grid, "grid.zip")
    assert "All results agree" in command("verify", "grid.zip", "--workers", 1).out
    assert not (tmp_path / "data").exists()
    theirs = client.optimizers()[0].model_dump(mode="json") | {"name": "theirs", "plugin": True}
    lacking = changed(in_manifest(plugins=[theirs]))
    assert "--plugin" in command("verify", lacking, "--workers", 1, status=2).err
