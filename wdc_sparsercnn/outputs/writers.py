"""Writing the ships of a run as JSON, GeoJSON, CSV and a report."""

import csv
import io
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from wdc_sparsercnn.files import spreadsheet_text
from wdc_sparsercnn.outputs.report import report_html
from wdc_sparsercnn.structures.ships import SHIP_COLUMNS, SceneResult, ship_row

OUTPUT_NAMES = ("detections.geojson", "detections.csv", "report.html")
_RESULTS_VERSION = 1


def results_document(
    results: Sequence[SceneResult],
    pictures: Sequence[str | None],
    errors: list[dict[str, str]],
    threshold: float,
    *,
    complete: bool,
) -> dict[str, Any]:
    """The content of `detections.json`.

    Args:
        results: one for each input that was searched.
        pictures: the name of each one's picture, if it has one.
        errors: the `file` and `error` of each input that failed.
        threshold: the lowest score that was kept.
        complete: whether every input was tried.
    """
    images = []
    for result, picture in zip(results, pictures, strict=True):
        detections = [
            {"box": [round(x, 2) for x in ship.box], "score": round(ship.score, 4), "label": ship.label}
            for ship in result.ships
        ]
        entry = {"file": result.file, "width": result.width, "height": result.height, "detections": detections}
        images.append(entry | {key: value for key, value in (("picture", picture), ("notes", result.notes)) if value})
    head = {"format_version": _RESULTS_VERSION, "score_threshold": threshold, "complete": complete}
    return head | {"images": images, "errors": errors}


def write_outputs(results: Sequence[SceneResult], folder: Path) -> None:
    """Write the files in `OUTPUT_NAMES` into `folder`, which `OutputFolder.publishing` gives."""
    results = [
        replace(result, file=printable(result.file), notes=[printable(note) for note in result.notes])
        for result in results
    ]
    rows = [{"file": result.file, **ship_row(ship)} for result in results for ship in result.ships]
    # The byte order mark makes Excel read the table as UTF-8.
    contents = (_geojson(rows).encode(), _csv(rows).encode("utf-8-sig"), report_html(results).encode())
    for name, content in zip(OUTPUT_NAMES, contents, strict=True):
        (folder / name).write_bytes(content)


def printable(text: str) -> str:
    r"""Spell the bytes of a file name that are not UTF-8 as `\xe9`."""
    return os.fsencode(text).decode(errors="backslashreplace")


def _geojson(rows: list[dict[str, Any]]) -> str:
    features = (
        {
            "type": "Feature",
            "id": number,
            # RFC 7946 gives a feature with no known place a null geometry. Pixels would be taken for degrees.
            "geometry": None if row["lon"] is None else {"type": "Point", "coordinates": [row["lon"], row["lat"]]},
            "properties": row,
        }
        for number, row in enumerate(rows, 1)
    )
    lines = ",\n".join(json.dumps(feature, ensure_ascii=False, allow_nan=False) for feature in features)
    return f'{{"type": "FeatureCollection", "features": [\n{lines}\n]}}\n'


def _csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(["file", *SHIP_COLUMNS])
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [spreadsheet_text(value) if isinstance(value, str) else value for value in row.values()] for row in rows
    )
    return text.getvalue()
