"""Table and chart responses, and storage of uploads."""

import re
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import orjson
from anyio import CapacityLimiter, from_thread, to_process
from fastapi import Response, UploadFile

from tellwhy.core import charts
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.storage import create_storage_prefix
from tellwhy.datasets.orm import Dataset

if TYPE_CHECKING:
    import polars as pl

TableFormat = Literal["csv", "xlsx", "parquet"]
TABLE_MEDIA_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "parquet": "application/vnd.apache.parquet",
}
CHART_MEDIA_TYPES = {
    "svg": "image/svg+xml",
    "png": "image/png",
    "vega-lite": "application/vnd.vegalite.v5+json",
}
CHART_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {media_type: {} for media_type in CHART_MEDIA_TYPES.values()}}
}
_RENDER_LIMITER = CapacityLimiter(2)  # each process holds a JavaScript engine


def build_attachment(content: bytes | str, media_type: str, name: str) -> Response:
    safe_name = re.sub(r"[^A-Za-z0-9.-]+", "_", name)
    disposition = f'attachment; filename="{safe_name}"'
    return Response(content, media_type=media_type, headers={"Content-Disposition": disposition})


def build_table_response(frame: pl.DataFrame, format: TableFormat, name: str) -> Response:
    from tellwhy.core.exports import export_table

    return build_attachment(
        export_table(frame, format), TABLE_MEDIA_TYPES[format], f"{name}.{format}"
    )


def build_chart_response(spec: charts.ChartSpec, format: charts.ChartFormat) -> Response:
    return Response(render_chart(spec, format), media_type=CHART_MEDIA_TYPES[format])


def render_chart(spec: charts.ChartSpec, format: charts.ChartFormat = "svg") -> bytes:
    """Render `spec` in a subprocess, since vl-convert holds the GIL and would block requests."""
    if format == "vega-lite":
        return orjson.dumps(spec)
    renderer = charts.render_png if format == "png" else charts.render_svg
    return from_thread.run(partial(to_process.run_sync, renderer, spec, limiter=_RENDER_LIMITER))


def store_uploads(
    db: DatabaseSession, dataset: Dataset, files: list[UploadFile]
) -> tuple[str, list[str]]:
    """Store `files` as `PREFIX/0`, `PREFIX/1`..., and return the prefix and the file names."""
    prefix = create_storage_prefix(dataset.storage_prefix)
    for index, file in enumerate(files):
        db.storage.write(f"{prefix}/{index}", file.file)
    return prefix, [file.filename or f"file {index + 1}" for index, file in enumerate(files)]
