from pathlib import Path
from typing import Annotated, Any

import typer

from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.output import JsonOption, print_json, print_record, print_table, print_text

commands = typer.Typer()
fairness = typer.Typer(help="Audit models, and measure the cost of fairness.", no_args_is_help=True)
commands.add_typer(fairness, name="fairness")

Attribute = Annotated[str | None, typer.Option(help="By default, the one it was trained with.")]
Group = Annotated[list[str] | None, typer.Option(help="A value in the group; repeatable.")]
Method = Annotated[
    str | None, typer.Option(help="seldonian or adversarial; by default the model's, or seldonian.")
]
Epsilon = Annotated[float | None, typer.Option(help="Maximum error-rate gap.", show_default="0.05")]
Delta = Annotated[float | None, typer.Option(help="Risk of a wrong bound.", show_default="0.05")]
Simulation = Annotated[str | None, typer.Option(help="Use this simulation's rows.")]
File = Annotated[Path | None, typer.Option(help="Use this table.")]
Model = Annotated[str | None, typer.Option(help="Use this model's students.")]
Decimal = Annotated[str | None, typer.Option(help="The file's decimal mark, if it is ambiguous.")]
OutputDirectory = Annotated[Path | None, typer.Option(help="Directory for tables and charts.")]

# The table and columns to print for each kind of analysis.
MEASURE_COLUMNS = "accuracy auc tpr_gap fpr_gap adversary_auc reversed"
PRINTED_TABLES = {
    "comparison": ("trade-off", f"method model aim {MEASURE_COLUMNS}"),
    "sweep": ("sweep", f"quantile model {MEASURE_COLUMNS}"),
    "paths": ("paths", "lhs op rhs est se pvalue std_all"),
}


@fairness.command("audit")
def audit_model(
    model: str,
    attribute: Annotated[
        list[str] | None, typer.Option(help="Only this one; twice for the combinations of two.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the groups' error rates, AUC and calibration on held-out students."""
    url = build_url_path("/v1/models/{}/audit", model)
    audit = Client.from_environment().get(url, attribute=attribute)
    if as_json:
        return print_json(audit)
    measures = ["tpr", "fpr", "auc", "calibration"]
    for attribute_audit in audit["attributes"]:
        rows = [
            {attribute_audit["attribute"]: group["group"], "students": group["students"]}
            | {measure: _format_interval(group[measure]) for measure in measures}
            for group in attribute_audit["groups"]
        ]
        print_table(rows, [attribute_audit["attribute"], "students", *measures])
        print_text("\n".join([*attribute_audit["findings"], ""]))
    return print_text(audit["summary"])


@fairness.command("survey")
def score_survey(
    dataset: str,
    file: Path,
    name: Annotated[str, typer.Option(help="The attribute to create.")] = "preparedness",
    item: Annotated[list[str] | None, typer.Option(help="A column to sum; repeatable.")] = None,
    reverse: Annotated[list[str] | None, typer.Option(help="A reverse-scored item.")] = None,
    student_column: Annotated[str | None, typer.Option(help="The column of ids or emails.")] = None,
    cut: Annotated[float | None, typer.Option(help="Split here, not at the mean.")] = None,
    decimal: Decimal = None,
    as_json: JsonOption = False,
) -> None:
    """Score a survey, and split the students into a low and a high group."""
    fields = {"name": name, "items": item, "reverse": reverse, "student_column": student_column}
    report = _submit_form("surveys", dataset, file, **fields, cut=cut, decimal=decimal)
    print_record(report, as_json)


@fairness.command("compare")
def compare_models(
    model: str,
    attribute: Attribute = None,
    group: Group = None,
    method: Method = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    simulation: Simulation = None,
    out: OutputDirectory = None,
    as_json: JsonOption = False,
) -> None:
    """Compare a fair and an unconstrained model: trade-off, distributions and SHAP shift."""
    fairness_request = _resolve_fairness_request(model, method, attribute, group, epsilon, delta)
    body = {"fairness": fairness_request, "simulation": simulation}
    _print_analysis(_submit_comparison("trade-offs", model, body), out, as_json)


@fairness.command("sweep")
def sweep_quantiles(
    model: str,
    attribute: Attribute = None,
    group: Group = None,
    method: Method = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    quantile: Annotated[list[float] | None, typer.Option(show_default="0.1 to 0.9")] = None,
    simulation: Simulation = None,
    out: OutputDirectory = None,
    as_json: JsonOption = False,
) -> None:
    """Compare both kinds of model, with failing as a score under each quantile."""
    fairness_request = _resolve_fairness_request(model, method, attribute, group, epsilon, delta)
    body = {"fairness": fairness_request, "simulation": simulation, "quantiles": quantile}
    _print_analysis(_submit_comparison("sweeps", model, body), out, as_json)


@fairness.command("paths")
def analyse_paths(
    dataset: str,
    syntax: Annotated[Path, typer.Argument(help="A file with the model in lavaan's syntax.")],
    file: File = None,
    model: Model = None,
    simulation: Simulation = None,
    decimal: Decimal = None,
    out: OutputDirectory = None,
    as_json: JsonOption = False,
) -> None:
    """Fit a path model to a table, a model's students or a simulation."""
    text = syntax.read_text(encoding="utf-8-sig", errors="replace")
    fields = {"syntax": text, "model": model, "simulation": simulation, "decimal": decimal}
    _print_analysis(_submit_form("path-analyses", dataset, file, **fields), out, as_json)


@fairness.command("simulate")
def simulate_table(
    dataset: str,
    file: File = None,
    model: Model = None,
    rows: int = 10_000,
    column: Annotated[list[str] | None, typer.Option(help="A column to keep; repeatable.")] = None,
    seed: int = 0,
    decimal: Decimal = None,
    out: OutputDirectory = None,
    as_json: JsonOption = False,
) -> None:
    """Resample a small table into a large one with the same marginals and correlations."""
    fields = {"model": model, "rows": rows, "columns": column, "seed": seed, "decimal": decimal}
    _print_analysis(_submit_form("simulations", dataset, file, **fields), out, as_json)


@fairness.command("list")
def list_analyses(dataset: str, as_json: JsonOption = False) -> None:
    """List a dataset's comparisons, sweeps, path analyses and simulations."""
    rows = Client.from_environment().get_items(build_url_path("/v1/datasets/{}/analyses", dataset))
    print_table(rows, ["id", "kind", "model", "created_at"], as_json)


@fairness.command("show")
def show_analysis(id: str, out: OutputDirectory = None, as_json: JsonOption = False) -> None:
    """Print a stored analysis."""
    analysis = Client.from_environment().get(build_url_path("/v1/analyses/{}", id))
    _print_analysis(analysis, out, as_json)


@fairness.command("delete")
def delete_analysis(id: str) -> None:
    """Delete an analysis."""
    Client.from_environment().delete(build_url_path("/v1/analyses/{}", id))
    print_text("The analysis is deleted.")


def _resolve_fairness_request(
    model: str, method: Method, attribute: Attribute, group: Group, epsilon: Epsilon, delta: Delta
) -> dict[str, Any] | None:
    """Return the model's `fairness` settings, overridden by the options that are set."""
    card = Client.from_environment().get(build_url_path("/v1/models/{}", model))
    trained = card["recipe"]["fairness"] or {}
    if attribute and attribute != trained.get("attribute"):
        trained.pop("group", None)
    options = {"method": method, "attribute": attribute, "group": group}
    fields = trained | drop_unset_options(options | {"epsilon": epsilon, "delta": delta})
    return {"method": "seldonian"} | fields if fields else None


def _submit_form(route: str, dataset: str, file: Path | None, **fields: Any) -> Any:
    files = {"file": (file.name, file.read_bytes())} if file else None
    url = build_url_path("/v1/datasets/{}/{}", dataset, route)
    return _run_job(url, data=drop_unset_options(fields), files=files)


def _submit_comparison(route: str, model: str, body: dict[str, Any]) -> Any:
    return _run_job(build_url_path("/v1/models/{}/{}", model, route), json=drop_unset_options(body))


def _run_job(url: str, **options: Any) -> Any:
    client = Client.from_environment()
    return client.wait_for_job(client.request("POST", url, **options).json())


def _print_analysis(analysis: dict[str, Any], output_directory: Path | None, as_json: bool) -> None:
    client, url = Client.from_environment(), build_url_path("/v1/analyses/{}", analysis["id"])
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)
        for part, extension in (("tables", "csv"), ("charts", "svg")):
            for name in analysis[part]:
                client.download(f"{url}/{part}/{name}", output_directory / f"{name}.{extension}")
    if as_json:
        return print_json(analysis)
    if analysis["kind"] in PRINTED_TABLES:
        table, columns = PRINTED_TABLES[analysis["kind"]]
        print_table(client.get_items(f"{url}/tables/{table}"), columns.split())
    page = f"Analysis {analysis['id']}: {client.url}/analyses/{analysis['id']}"
    return print_text("\n".join([*analysis["findings"], page]))


def _format_interval(figure: dict[str, float] | None) -> str | None:
    if figure is None:
        return None
    value, low, high = (f"{figure[part]:z.2f}" for part in ("value", "low", "high"))
    return f"{value} ({low} to {high})"
