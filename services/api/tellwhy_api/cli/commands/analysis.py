from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from tellwhy.text.formatting import format_p_value
from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.output import JsonOption, print_json, print_table, print_text

commands = typer.Typer()
analysis = typer.Typer(help="A study's metrics, tests, report and tables.", no_args_is_help=True)
commands.add_typer(analysis, name="analysis")

ROUTE = "/v1/analytics/studies/{}/{}"
CohortOption = Annotated[str | None, typer.Option(help="real, pilot or simulated.")]
ReferenceOption = Annotated[str | None, typer.Option(help="The tests' reference condition.")]
OutputOption = Annotated[Path | None, typer.Option("--output", "-o", help="The file to write.")]
METRIC_COLUMNS = [
    *("participants", "decisions", "appropriate_compliance", "overcompliance", "undercompliance"),
    *("switch_ratio", "rair", "rsr", "trust", "decision_time"),
]


def _fetch_results(study: str, kind: str, **params: Any) -> dict[str, Any]:
    client = Client.from_environment()
    page = results = client.get(build_url_path(ROUTE, study, kind), limit=100_000, **params)
    while page["next"]:
        page = client.get(page["next"])
        results["items"] += page["items"]
    return {"items": results["items"], "sample": results["sample"]}


@analysis.command("metrics")
def print_metrics(
    study: str,
    by: Annotated[str, typer.Option(help="condition, level or participant.")] = "condition",
    cohort: CohortOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the reliance metrics."""
    results = _fetch_results(study, "metrics", by=by, cohort=cohort)
    if as_json:
        return print_json(results)
    groups = results["items"]
    if by == "condition":  # there are fewer conditions than metrics, so they are the columns
        from tellwhy.decisions.schemas import OUTCOMES

        rows = [
            {" ": name} | {group["condition"]: group[name] for group in groups}
            for name in dict.fromkeys([*METRIC_COLUMNS, *OUTCOMES])
            if any(group.get(name) is not None for group in groups)
        ]
        print_table(rows, [" ", *(group["condition"] for group in groups)])
    else:
        print_table(groups, ["condition", by, *METRIC_COLUMNS])
    return print_text(results["sample"]["statement"])


@analysis.command("tests")
def print_tests(
    study: str,
    reference: ReferenceOption = None,
    by: Annotated[str, typer.Option(help="condition or level.")] = "condition",
    show_all: Annotated[bool, typer.Option("--all", help="Not only the leading tests.")] = False,
    cohort: CohortOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the statistical tests."""
    results = _fetch_results(study, "tests", reference=reference, by=by, cohort=cohort)
    if as_json:
        return print_json(results)
    rows = [row for row in results["items"] if show_all or row["leading"]]
    estimated = [row for row in rows if not row["reason"] and (show_all or row["holm_family"])]
    columns = ["level", "outcome", "model", "term", "reference", "estimate", "low", "high"]
    columns += ["p", "p_holm", *["singular"] * show_all]
    for row in estimated:
        for name in ("p", "p_holm"):
            if row[name] is not None:
                row[name] = format_p_value(row[name], less_than="<")
    columns = [name for name in columns if any(row[name] is not None for row in estimated)]
    print_table(estimated, columns)
    if any(row["model"].startswith("logistic") for row in estimated):
        print_text("Logistic estimates are log odds.")
    # Print each outcome's first note and first reason, grouping the outcomes that share one.
    remarks: dict[str, list[str]] = {}
    for kind in ("note", "reason"):
        first_remarks = {row["outcome"]: row[kind] for row in reversed(rows) if row[kind]}
        for outcome, remark in reversed(first_remarks.items()):
            remarks.setdefault(remark, []).append(outcome)
    for remark, outcomes in remarks.items():
        print_text(f"{', '.join(outcomes)}: {remark}")
    return print_text(results["sample"]["statement"])


def _download_file(study: str, kind: str, file: Path, as_json: bool, **params: Any) -> None:
    client, url_path = Client.from_environment(), build_url_path(ROUTE, study, kind)
    file.write_bytes(client.request("GET", url_path, params=drop_unset_options(params)).content)
    print_json({"file": str(file)}) if as_json else print_text(f"Wrote {file}")


@analysis.command("report")
def save_report(
    study: str,
    output: OutputOption = None,
    reference: ReferenceOption = None,
    cohort: CohortOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save the report as one HTML file."""
    file = output or Path(f"{study}-report.html")
    _download_file(study, "report", file, as_json, reference=reference, cohort=cohort)


@analysis.command("export")
def export_tables(
    study: str,
    output: OutputOption = None,
    cohort: CohortOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save the answers and results as a zip of CSV tables, with a codebook."""
    _download_file(study, "export", output or Path(f"{study}.zip"), as_json, cohort=cohort)


@analysis.command("import")
def import_log(
    study: str,
    files: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False)],
    replace: Annotated[bool, typer.Option(help="Delete what was imported before.")] = False,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark: . or ,")] = None,
    as_json: JsonOption = False,
) -> None:
    """Import another tool's decision log, and create the external study if it is new."""
    client, study_path = Client.from_environment(), build_url_path("/v1/studies/{}", study)
    with ExitStack() as undo:
        if not client.get_items("/v1/studies", name=study):
            client.post("/v1/studies", {"name": study, "protocol": "external"})
            undo.callback(client.delete, study_path)
        result = client.post(
            f"{study_path}/imports",
            files=[("files", (file.name, file.read_bytes())) for file in files],
            data=drop_unset_options({"replace": replace, "decimal": decimal}),
        )
        undo.pop_all()
    if as_json:
        return print_json(result)
    print_text(
        f"Read {result['read']:,} decisions of {result['participants']:,} participants: "
        f"{result['added']:,} added, {result['skipped']:,} already there."
    )
    conditions = f"Conditions: {', '.join(result['conditions'])}"
    return print_text("\n".join([conditions, *result["notes"]]))
