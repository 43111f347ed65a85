from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from tellwhy.core.clock import get_utc_now
from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.output import (
    JsonOption,
    YesOption,
    print_json,
    print_record,
    print_table,
    print_text,
)

commands = typer.Typer()
study = typer.Typer(help="List, build, pilot, open and close studies.")
commands.add_typer(study, name="study")

MAX_SESSION_DURATION = timedelta(hours=2)  # an older unfinished session counts as abandoned

FileOption = Annotated[Path | None, typer.Option("--file", "-f", help="A YAML or JSON study file.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A setting of a study file; repeatable."),
]
OutputOption = Annotated[Path | None, typer.Option("--output", "-o", help="Save it to this file.")]


def _build_option(help: str) -> Any:
    return typer.Option(metavar="CONDITION=VALUE", help=f"{help}; repeatable.")


def _build_path(name: str, suffix: str = "") -> str:
    return build_url_path("/v1/studies/{}", name) + suffix


def _parse_assignments(pairs: list[str] | None) -> dict[str, Any]:
    from tellwhy.studies.design.parser import parse_value

    if malformed := [pair for pair in pairs or [] if "=" not in pair]:
        raise typer.BadParameter(f"Write {malformed[0]!r} as NAME=VALUE.")
    split = (pair.split("=", 1) for pair in pairs or [])
    return {name: parse_value(value, f"The value of {name}") for name, value in split}


def _read_settings(file: Path | None, pairs: list[str] | None) -> dict[str, Any]:
    from tellwhy.studies.design.parser import read_study_file

    return (read_study_file(file) if file else {}) | _parse_assignments(pairs)


def _submit_study(
    method: str, url_path: str, body: dict[str, Any], name: str, as_json: bool
) -> None:
    client = Client.from_environment()
    response = client.request(method, url_path, json=body)
    if response.status_code == 202:
        client.wait_for_job(response.json(), name)
    show_study(name, as_json)


@study.callback(invoke_without_command=True)
def list_studies(context: typer.Context, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand is None:
        columns = ["name", "protocol", "state", "dataset", "synthetic"]
        print_table(Client.from_environment().get_items("/v1/studies"), columns, as_json)


@study.command("create")
def create_study(
    name: str,
    protocol: Annotated[
        str | None, typer.Option(help="trust, interpretability or external.")
    ] = None,
    dataset: Annotated[
        list[str] | None, typer.Option(help="To make tasks from; repeatable.")
    ] = None,
    as_of_day: Annotated[int | None, typer.Option(help="The last day that tasks show.")] = None,
    file: FileOption = None,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build a draft. Omitted settings default to the paper's."""
    options = {"protocol": protocol, "datasets": dataset, "as_of_day": as_of_day, "name": name}
    body = {"protocol": "trust"} | _read_settings(file, settings) | drop_unset_options(options)
    _submit_study("POST", "/v1/studies", body, name, as_json)


@study.command("show")
def show_study(name: str, as_json: JsonOption = False) -> None:
    """Print a study's state, feature sets and participant counts."""
    client = Client.from_environment()
    detail = client.get(_build_path(name))
    if as_json:
        return print_json(detail)
    summary = {key: detail[key] for key in ("name", "protocol", "state", "synthetic", "link")}
    conditions = [condition["name"] for condition in detail["design"]["conditions"]]
    summary |= {"conditions": conditions, "page": f"{client.url}/studies/{name}"}
    print_record(drop_unset_options(summary))
    sets, origins = (
        [row | row["held_out"] for row in detail["materials"][kind]] for kind in ("sets", "origins")
    )
    band_columns = ["cross_validated_accuracy"] if detail["design"]["accuracy_band"] else []
    r2_columns = ["r2"] if any("r2" in origin for origin in origins) else []
    for rows, columns in (
        (origins, ["source", "dataset", "as_of_day", "features", "accuracy", "auc", *r2_columns]),
        (sets, ["source", "number", "dataset", *band_columns, "accuracy", "auc"]),
        (detail["turnout"], ["cohort", "joined", "finished", "withdrawn"]),
    ):
        if rows:
            print_text()
            print_table(rows, columns)
    return None


@study.command("change")
def update_study(
    name: str, file: FileOption = None, settings: SetOption = None, as_json: JsonOption = False
) -> None:
    """Change a draft's settings, or any study's completion code."""
    changes = {key: value for key, value in _read_settings(file, settings).items() if key != "name"}
    _submit_study("PATCH", _build_path(name), changes, name, as_json)


@study.command("clone")
def clone_study(
    name: str,
    new_name: str,
    file: FileOption = None,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build a new draft from a study's settings and seed, with any changes."""
    body = _read_settings(file, settings) | {"name": new_name}
    _submit_study("POST", _build_path(name, "/clones"), body, new_name, as_json)


@study.command("preview")
def list_stimuli(name: str, as_json: JsonOption = False) -> None:
    """List every stimulus, with the page that shows it."""
    client = Client.from_environment()
    stimuli = client.get_items(_build_path(name, "/stimuli"))
    rows = [row | {"page": f"{client.url}/studies/{name}/preview/{row['id']}"} for row in stimuli]
    print_table(rows, ["task", "source", "advice", "truth", "page"], as_json)


@study.command("pilot")
def pilot_study(name: str, as_json: JsonOption = False) -> None:
    """Print the pilot link, whose participants form a separate cohort."""
    invitation = Client.from_environment().post(_build_path(name, "/pilot"))
    print_record(drop_unset_options(invitation), as_json)


@study.command("simulate")
def simulate_study(
    name: str,
    participants: Annotated[int, typer.Option("--participants", "-n", min=1)] = 30,
    follow: Annotated[
        list[str] | None, _build_option("The probability of following advice")
    ] = None,
    trust: Annotated[list[str] | None, _build_option("The mean trust rating")] = None,
    ease: Annotated[list[str] | None, _build_option("The mean feature rating")] = None,
    careless: Annotated[float, typer.Option(min=0, max=1, help="Fraction failing checks.")] = 0,
    seed: int = 0,
    as_json: JsonOption = False,
) -> None:
    """Run simulated participants through a study, with any specified effects."""
    from tellwhy.studies.sessions.simulation import SimulatedBehaviour
    from tellwhy_api.cli import participant_simulation

    rates, trusts, eases = map(_parse_assignments, (follow, trust, ease))
    behaviour = SimulatedBehaviour(rates, trusts, eases, careless_rate=careless)
    client = Client.from_environment()
    participant_simulation.simulate_participants(client, name, participants, behaviour, seed)
    print_table(client.get(_build_path(name))["turnout"], ["cohort", "joined", "finished"], as_json)


@study.command("open")
def open_study(name: str, as_json: JsonOption = False) -> None:
    """Freeze the design, and print the link for participants."""
    print_record(Client.from_environment().post(_build_path(name, "/open")), as_json)


@study.command("preregister")
def preregister_study(name: str, output: OutputOption = None) -> None:
    """Print the frozen design and its hash, or save the design as a file with that SHA-256."""
    from tellwhy.studies.design.design import encode_canonical_json

    registration = Client.from_environment().get(_build_path(name, "/preregistration"))
    if output is None:
        return print_json(registration)
    output.write_bytes(encode_canonical_json(registration["document"]))
    return print_record({"sha256": registration["sha256"], "frozen": registration["frozen"]})


@study.command("cap")
def set_participant_limit(name: str, participants: int, as_json: JsonOption = False) -> None:
    """Set the maximum number of real participants."""
    body = {"max_participants": participants}
    changed = Client.from_environment().request("PATCH", _build_path(name), json=body).json()
    print_record({"max_participants": changed["design"]["max_participants"]}, as_json)


@study.command("participants")
def list_participants(name: str, as_json: JsonOption = False) -> None:
    """List each participant's progress."""
    columns = ["participant", "pilot", "simulated", "step", "failed_checks", "withdrawn"]
    rows = Client.from_environment().get_items(_build_path(name, "/participants"))
    print_table(rows, [*columns, "finished_at"], as_json)


@study.command("erase")
def erase_participant(name: str, participant: str) -> None:
    """Erase one participant's answers, by label (p0001) or Prolific id."""
    url_path = build_url_path("/v1/studies/{}/participants/{}", name, participant)
    Client.from_environment().delete(url_path)
    print_text("The participant's answers and id are erased.")


@study.command("bonus")
def list_bonuses(name: str, output: OutputOption = None, as_json: JsonOption = False) -> None:
    """List the bonus recipients, with their Prolific ids."""
    client, url_path = Client.from_environment(), _build_path(name, "/bonuses")
    if output:
        return client.download(url_path, output)
    return print_table(client.get_items(url_path), ["external_id", "accuracy", "amount"], as_json)


@study.command("close")
def close_study(name: str, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Stop accepting participants and answers."""
    client, cutoff = Client.from_environment(), get_utc_now() - MAX_SESSION_DURATION
    rows = client.get_items(_build_path(name, "/participants"), pilot=False, simulated=False)
    active_count = sum(
        not (row["finished_at"] or row["withdrawn"])
        and datetime.fromisoformat(row["joined_at"]) > cutoff
        for row in rows
    )
    if active_count and not yes:
        question = f"Participants who may still be answering: {active_count}. Stop them?"
        typer.confirm(question, abort=True, err=True)
    print_record(client.post(_build_path(name, "/close")), as_json)


@study.command("delete")
def delete_study(name: str, yes: YesOption = False) -> None:
    """Delete a study and all of its answers."""
    client = Client.from_environment()
    if not yes and (count := client.get(_build_path(name, "/decisions"), limit=1)["total"]):
        typer.confirm(f"Permanently delete {name} and its decisions ({count:,})?", abort=True)
    client.delete(_build_path(name))
    print_text("The study is deleted.")
