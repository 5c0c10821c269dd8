"""The report: one HTML file that needs no network."""

import json
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from wdc_sparsercnn.structures.ships import SceneResult, ship_row


def report_html(results: Sequence[SceneResult]) -> str:
    """Users' text reaches the page only as JSON, and the script puts it in text nodes."""
    scenes = [
        vars(result) | {"ships": [ship_row(ship) | {"crop": ship.crop} for ship in result.ships]} for result in results
    ]
    # Without "<", nothing in the data can close its script element.
    data = json.dumps(scenes, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    page, style, script = (
        files("wdc_sparsercnn.outputs").joinpath(f"page/report.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    return Template(page).substitute(style=style, script=script, data=data)
