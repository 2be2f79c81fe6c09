"""The figures, downloads and upload that pages link to.

These are the API's own handlers at the pages' addresses, since the API takes no browser's cookie.
"""

from fastapi import APIRouter

from optsweep_api.routes import bundles, datasets, runs, service, summaries, traces

router = APIRouter()

router.get("/sweeps/{sweep_id}/summaries/{name}.{ending}")(summaries.summary_as_file)
router.get("/summaries/{name}.{ending}")(summaries.joint_summary_as_file)
router.get("/sweeps/{sweep_id}/bundle.zip")(bundles.export_bundle)
router.get("/sweeps/{sweep_id}/runs.csv")(runs.runs_as_csv)
router.get("/sweeps/{sweep_id}/runs.parquet")(runs.runs_as_parquet)
router.get("/runs/{run_id}/trace.{ending}")(traces.trace_as_figure)
router.get("/overlay.{ending}")(traces.overlay_runs)
router.get("/spec.schema.json")(service.schema)
router.get("/runs/{run_id}.json")(runs.run)
router.get("/datasets/{dataset}/table.npy")(datasets.get_table)
router.get("/datasets/{dataset}/table.npz")(datasets.get_sparse_table)
router.post("/datasets", status_code=201)(datasets.upload_dataset)
router.post("/import", status_code=201)(bundles.import_bundle)
