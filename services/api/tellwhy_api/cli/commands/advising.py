from pathlib import Path
from typing import Annotated, Any

import typer

from tellwhy.predictions.explanations.sentences import format_probability
from tellwhy.predictions.priority import format_priority
from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.formatting import format_percent_columns, print_paragraphs
from tellwhy_api.cli.output import JsonOption, print_json, print_record, print_table, print_text

commands = typer.Typer()
STUDENT_PATH = "/v1/datasets/{}/students/{}"
CourseOption = Annotated[
    str | None, typer.Option(help="By week in this course; else by term, if there are terms.")
]
FeaturesOption = Annotated[
    list[str] | None, typer.Option("--feature", help="A measure or attribute; repeatable.")
]
BlindOption = Annotated[bool, typer.Option("--blind", help="Show no risk or rank.")]
OutOption = Annotated[
    Path | None, typer.Option(help="Save the whole table as .csv, .xlsx or .parquet.")
]
NoteOption = Annotated[str | None, typer.Option(help="In your own words.")]


@commands.command("caseload")
def list_caseload(
    dataset: str,
    advisor: Annotated[str | None, typer.Option(help="Only this advisor's advisees.")] = None,
    search: Annotated[str | None, typer.Option(help="Words of a name or id.")] = None,
    limit: Annotated[int, typer.Option(help="Number of rows to print.")] = 25,
    blind: BlindOption = False,
    everyone: Annotated[
        bool, typer.Option("--everyone", help="With --out, include withheld estimates.")
    ] = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """List advisees in priority order."""
    url = build_url_path("/v1/datasets/{}/caseload", dataset)
    parameters = {"advisor": advisor, "q": search, "blind": blind, "everyone": everyone}
    if out:
        return Client.from_environment().download(url, out, **parameters)
    page = Client.from_environment().get(url, limit=limit, **parameters)
    if as_json:
        return print_json(page["items"])
    columns = [] if blind else ["course", "status", "risk", "flagged", "in_a_week", "prediction"]
    print_advisees(page["items"], ["student", "name", *columns, "last_contact"])
    if page["total"] > limit:
        print_text(f"The first {limit:,} of {page['total']:,}. Use --limit or --out for more.")
    return None


def print_advisees(rows: list[dict[str, Any]], columns: list[str]) -> None:
    def format_row(row: dict[str, Any]) -> dict[str, Any]:
        risk, change, contact = row["risk"], row["change"], row["last_contact"]
        return row | {
            "risk": None if risk is None else f"{format_probability(risk):>4}",
            "priority": row["priority"] and format_priority(row),
            "flagged": row["at_risk"],
            "in_a_week": None if change is None else f"{round(100 * change):+3} pt",
            "last_contact": contact and contact[:10],
        }

    if "risk" in columns and any(row["priority"] for row in rows):
        index = columns.index("risk")
        columns = [*columns[:index], "priority", *columns[index:]]
        if not any(row["calibrated"] for row in rows):
            columns = [name for name in columns if name not in ("risk", "in_a_week")]
    print_table(list(map(format_row, rows)), columns)


@commands.command("story")
def show_story(
    dataset: str,
    student: str,
    course: CourseOption = None,
    features: FeaturesOption = None,
    blind: BlindOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print a student's story."""
    url = build_url_path(f"{STUDENT_PATH}/story", dataset, student)
    story = Client.from_environment().get(url, course=course, features=features, blind=blind)
    print_json(story) if as_json else print_paragraphs(story["paragraphs"])


@commands.command("timeline")
def show_timeline(
    dataset: str,
    student: str,
    course: CourseOption = None,
    features: FeaturesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a student's terms, or their weeks in a course."""
    url = build_url_path(f"{STUDENT_PATH}/timeline", dataset, student)
    timeline = Client.from_environment().get(url, course=course, features=features)
    if as_json:
        return print_json(timeline)
    _, *periods, outcome = timeline["nodes"]
    if periods:
        columns = [name for name in periods[0]["values"] if features or ":" not in name]
        print_table([{"period": n["title"], **n["values"]} for n in periods], ["period", *columns])
    return print_text(f"{outcome['title']}.")


@commands.command("clusters")
def show_clusters(
    dataset: str,
    course: CourseOption = None,
    features: FeaturesOption = None,
    where: Annotated[
        list[str] | None, typer.Option(help="A cohort filter, as 'sat_math>=600'; repeatable.")
    ] = None,
    periods: Annotated[int | None, typer.Option(help="Number of periods to compare.")] = None,
    k: Annotated[int | None, typer.Option(help="Cluster count; else the elbow's.")] = None,
    success: Annotated[str | None, typer.Option(help="outcome, gpa, last_gpa, ...")] = None,
    threshold: Annotated[float | None, typer.Option(help="Success is above it.")] = None,
    out: Annotated[Path | None, typer.Option(help="Save the members as a table.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Cluster students by their trajectories, and print each cluster's story."""
    client, url = Client.from_environment(), build_url_path("/v1/datasets/{}/clusters", dataset)
    cohort = {"course": course, "features": features, "where": where, "periods": periods}
    parameters = cohort | {"k": k, "success": success, "threshold": threshold}
    clustering = client.get(url, **parameters)
    if out:
        client.download(f"{url}/members", out, **parameters)
    if as_json:
        return print_json(clustering)
    suffix = f" of {clustering['course']}" if clustering["course"] else ""
    count, elbow_k = clustering["students"], clustering["elbow_k"]
    print_text(f"{count:,} students{suffix}; the elbow is at k = {elbow_k}.")
    if clustering["left_out"]:
        print_text(f"Left out, with no value for these features: {clustering['left_out']:,}.")
    means = [] if success in (None, "outcome") else ["mean_outcome"]
    rows = format_percent_columns(clustering["clusters"], "success_share")
    print_table(rows, ["cluster", "size", "measured", *means, "success_share"])
    print_text()
    return print_paragraphs(cluster["story"]["text"] for cluster in clustering["clusters"])


@commands.command("judge")
def record_judgement(
    dataset: str,
    student: str,
    course: str,
    answer: Annotated[str, typer.Argument(help="pass or fail.")],
    as_json: JsonOption = False,
) -> None:
    """As an advisor, record your own forecast before you view the model's."""
    url = build_url_path(f"{STUDENT_PATH}/judgements", dataset, student)
    print_record(Client.from_environment().post(url, {"course": course, "answer": answer}), as_json)


@commands.command("decide")
def record_decision(
    prediction: str,
    decision: Annotated[str, typer.Argument(help="agree or overrule.")],
    action: Annotated[
        str | None, typer.Option(help="none, monitor, message, call, meeting, referral or other.")
    ] = None,
    note: NoteOption = None,
    as_json: JsonOption = False,
) -> None:
    """As an advisor, agree with or overrule a prediction."""
    body = drop_unset_options({"decision": decision, "action": action, "note": note})
    url = build_url_path("/v1/predictions/{}/decisions", prediction)
    print_record(Client.from_environment().post(url, body), as_json)


@commands.command("contact")
def record_contact(
    dataset: str,
    student: str,
    action: Annotated[str, typer.Argument(help="message, call, meeting, referral or other.")],
    note: NoteOption = None,
    as_json: JsonOption = False,
) -> None:
    """As an advisor, record help that you gave."""
    url = build_url_path(f"{STUDENT_PATH}/contacts", dataset, student)
    body = drop_unset_options({"action": action, "note": note})
    print_record(Client.from_environment().post(url, body), as_json)


@commands.command("reliance")
def show_reliance(
    dataset: str,
    by: Annotated[
        list[str] | None, typer.Option(help="course, model, advisor or none; repeatable.")
    ] = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show where advisors over- or under-rely on real predictions."""
    url = build_url_path("/v1/analytics/datasets/{}/metrics", dataset)
    by = by or ["course", "model"]
    if out:
        return Client.from_environment().download(url, out, by=by)
    rows = Client.from_environment().get(url, by=by, limit=100_000)["items"]
    return print_json(rows) if as_json else print_reliance(rows, [n for n in by if n != "none"])


def print_reliance(rows: list[dict[str, Any]], groups: list[str]) -> None:
    rates = {
        "right_calls": "appropriate_compliance_rate",
        "over-reliance": "overcompliance_rate",
        "under-reliance": "undercompliance_rate",
    }
    labelled_rows = [row | {label: row[name] for label, name in rates.items()} for row in rows]
    columns = [*groups, "decisions", "pending", *rates, "helped_students", "simulated"]
    print_table(format_percent_columns(labelled_rows, *rates), columns)
