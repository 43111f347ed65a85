from pathlib import Path
from typing import Annotated

import typer

from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.output import JsonOption, print_json, print_table, print_text

commands = typer.Typer()

MAX_FEATURES_PER_COURSE = 3
METRIC_COLUMNS = ("drift_score", "auc", "calibration_error", "rmse")


@commands.command("monitor")
def show_monitoring(
    model: str,
    course: Annotated[str | None, typer.Option(help="Show only this course, in full.")] = None,
    chart: Annotated[Path | None, typer.Option(help="Save the chart as .svg or .png.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show which of a model's scored courses have drifted or degraded."""
    client, url_path = Client.from_environment(), build_url_path("/v1/models/{}/monitoring", model)
    while (page := client.get(url_path, limit=1))["pending"]:
        print_text(f"Courses left to check: {page['pending']:,}.", error=True)
    reports = client.get_items(url_path, **drop_unset_options({"course": course}))
    if chart:
        client.download(f"{url_path}/chart", chart)
    if as_json:
        return print_json(reports)
    print_text(page["summary"])
    metrics = [name for name in METRIC_COLUMNS if any(row[name] is not None for row in reports)]
    print_table(reports, ["course", "students", "status", *metrics])
    for report in reports:
        features = report["drifted_features"][: None if course else MAX_FEATURES_PER_COURSE]
        lines = [*report["degradations"], *(feature["text"] for feature in features)]
        if omitted_count := report["drifted_feature_count"] - len(features):
            lines.append(f"Other drifted features: {omitted_count}.")
        if course or any(gap["real"] for gap in report["fairness_gaps"]):
            lines += [report["drift_note"], report["outcome_note"], report["fairness_summary"]]
        if lines := list(filter(None, lines)):
            print_text("\n  ".join([f"\n{report['course']}", *lines]))
    return None
