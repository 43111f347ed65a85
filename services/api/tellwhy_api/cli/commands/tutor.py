from pathlib import Path
from typing import Annotated, Any

import typer

from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.formatting import format_percent_columns, print_paragraphs
from tellwhy_api.cli.output import (
    JsonOption,
    YesOption,
    print_json,
    print_record,
    print_table,
    print_text,
)

commands = typer.Typer()
tutor = typer.Typer(help="Discover learning habits, and give hints.", no_args_is_help=True)
commands.add_typer(tutor, name="tutor")
TUTOR_URL, ANALYTICS_URL = "/v1/tutors/{}", "/v1/analytics/tutors/{}"
ACCURACY_COLUMNS = ["share_seen", "accuracy", "baseline", "gain_accuracy", "gain_baseline"]
MAX_PRINTED_RULES = 5


@tutor.command("discover")
def discover_tutor(
    name: str,
    dataset: Annotated[str, typer.Option(help="The dataset with the logs and scores.")],
    course: Annotated[list[str] | None, typer.Option(help="A course to use; repeatable.")] = None,
    pre_test: Annotated[str | None, typer.Option(help="A column or an assessment.")] = None,
    post_test: Annotated[str | None, typer.Option(help="A column or an assessment.")] = None,
    max_score: Annotated[float | None, typer.Option(help="The maximum test score.")] = None,
    significance: Annotated[float | None, typer.Option(show_default="0.01")] = None,
    as_json: JsonOption = False,
) -> None:
    """Cluster past learners, mine rules and draft hints."""
    tests = {"pre_test": pre_test, "post_test": post_test, "max_score": max_score}
    body = {"name": name, "dataset": dataset, "courses": course, "significance": significance}
    client = Client.from_environment()
    client.wait_for_job(client.post("/v1/tutors", drop_unset_options(body | tests)), "Discovery")
    show_tutor(name, as_json)


@tutor.command("show")
def show_tutor(name: str, as_json: JsonOption = False) -> None:
    """Show a tutor's clusters, top rules and accuracy."""
    client = Client.from_environment()
    report = client.get(build_url_path(TUTOR_URL, name))
    if as_json:
        return print_json(report)
    print_paragraphs([f"{report['verdict']} A gain is the {report['gain']}."])
    print_text()
    print_table(report["clusters"], ["group", "learners", "mean_gain"])
    if low_rules := [rule for rule in report["rules"] if rule["group"] == "low"]:
        print_text("\nThe heaviest rules that trigger hints:")
        for rule in low_rules[:MAX_PRINTED_RULES]:
            print_text(f"  {rule['text']}")
            print_text(f"    Support {rule['support']:.0%}, confidence {rule['confidence']:.0%}.")
    print_text("\nAt naming a held-out learner's cluster, and their half by actual gain:")
    print_table(format_percent_columns(report["accuracy"], *ACCURACY_COLUMNS), ACCURACY_COLUMNS)
    print_text()
    print_paragraphs([f"Post actions under these names: {', '.join(report['activities'])}"])
    return print_text(f"\nIts page: {client.url}{build_url_path('/tutors/{}', name)}")


@tutor.command("list")
def list_tutors(as_json: JsonOption = False) -> None:
    """List tutors."""
    columns = ["name", "dataset", "learners", "clusters_differ", "created_at"]
    print_table(Client.from_environment().get_items("/v1/tutors"), columns, as_json)


@tutor.command("hints")
def list_hints(name: str, as_json: JsonOption = False) -> None:
    """Show the hints that a tutor can give."""
    rows = Client.from_environment().get_items(build_url_path(TUTOR_URL + "/hints", name))
    if as_json or not rows:
        return print_table(rows, [], as_json)
    return print_text("\n\n".join(map(_format_hint, rows)))


def _format_hint(hint: dict[str, Any]) -> str:
    return (
        f"{hint['hint']}: {hint['behaviour']}{'' if hint['enabled'] else ' (off)'}\n"
        f"  Level 1    {hint['level_1']}\n"
        f"  Level 2    {hint['level_2']}\n"
        f"  Highlight  {', '.join(hint['highlight'])}"
    )


@tutor.command("edit")
def edit_hint(
    name: str,
    hint: str,
    level_1: Annotated[str | None, typer.Option(help="The gentle suggestion.")] = None,
    level_2: Annotated[str | None, typer.Option(help="The firm reminder.")] = None,
    highlight: Annotated[list[str] | None, typer.Option(help="An element; repeatable.")] = None,
    enabled: Annotated[bool | None, typer.Option("--on/--off", help="Enable it.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Change a hint's text or highlighted elements, or disable it."""
    change = {"level_1": level_1, "level_2": level_2, "highlight": highlight, "enabled": enabled}
    edited = _send_patch(build_url_path(TUTOR_URL + "/hints/{}", name, hint), change)
    print_json(edited) if as_json else print_text(_format_hint(edited))


@tutor.command("pace")
def set_pacing(
    name: str,
    window: Annotated[int | None, typer.Option(help="Actions to follow a hint.")] = None,
    gap: Annotated[int | None, typer.Option(help="Actions between two hints.")] = None,
    warm_up: Annotated[int | None, typer.Option(help="Actions before the first hint.")] = None,
    escalate: Annotated[bool | None, typer.Option(help="Repeat an ignored hint.")] = None,
    ranking: Annotated[str | None, typer.Option(help="sum or max of the rules' weights.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show or change when hints are given."""
    change: dict[str, Any] = {"window": window, "gap": gap, "warm_up": warm_up}
    change |= {"escalate": escalate, "ranking": ranking}
    print_record(_send_patch(build_url_path(TUTOR_URL, name), change), as_json)


def _send_patch(url: str, change: dict[str, Any]) -> Any:
    return Client.from_environment().request("PATCH", url, json=drop_unset_options(change)).json()


@tutor.command("report")
def report_usage(name: str, as_json: JsonOption = False) -> None:
    """Show how often hints were followed and asked about."""
    client, url = Client.from_environment(), build_url_path(ANALYTICS_URL, name)
    tables = {
        "metrics": client.get_items(f"{url}/metrics"),
        "hints": client.get_items(f"{url}/hints"),
        "requests": [
            row for by in ("level", "quarter") for row in client.get_items(f"{url}/requests", by=by)
        ],
        "questionnaire": client.get_items(f"{url}/questionnaire"),
    }
    if as_json:
        return print_json(tables)
    shares = "share_followed", "share_with_request", "share_explained"
    print_record(format_percent_columns(tables["metrics"], *shares)[0])
    hint_rows = format_percent_columns(tables["hints"], "share_followed")
    hint_rows = [row for row in hint_rows if row["given"]]
    rating_rows = [row for row in tables["questionnaire"] if row["learners"]]
    groups: dict[str, dict[str, Any]] = {}
    for row in tables["requests"]:
        groups.setdefault(row["group"], {"requests": row["group"]})[row["kind"]] = row["requests"]
    for rows, columns in (
        (hint_rows, ["hint", "behaviour", "level", "given", "judged", "share_followed"]),
        (list(groups.values()), list(groups["all"])),
        (rating_rows, ["statement", "learners", "mean", "sd"]),
    ):
        if rows:
            print_text()
            print_table(rows, columns)
    return None


@tutor.command("simulate")
def simulate_learners(
    folder: Path, learners: Annotated[int, typer.Option(min=1, max=100_000)] = 200, seed: int = 0
) -> None:
    """Write the logs and tests of simulated learners, to import and try discovery on."""
    from tellwhy.tutoring import simulation

    folder.mkdir(parents=True, exist_ok=True)
    files = simulation.build_import_files(simulation.generate_learners(learners, seed))
    for name, text in files.items():
        (folder / name).write_text(text, newline="")
    print_text(f"Wrote {learners:,} simulated learners to {folder}.")


@tutor.command("delete")
def delete_tutor(name: str, yes: YesOption = False) -> None:
    """Delete a tutor, with its learners' actions, hints and requests."""
    if not yes:
        typer.confirm(f"Permanently delete {name}, with its learners' records?", abort=True)
    Client.from_environment().delete(build_url_path(TUTOR_URL, name))
    print_text(f"Deleted tutor {name}.")
