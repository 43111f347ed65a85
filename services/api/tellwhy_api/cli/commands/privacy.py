from typing import Annotated

import typer

from tellwhy_api.cli.client import Client, build_url_path
from tellwhy_api.cli.output import JsonOption, YesOption, print_json, print_record, print_table

commands = typer.Typer()
students = typer.Typer(help="Export or erase everything about one student.", no_args_is_help=True)
commands.add_typer(students, name="student")


@students.command("export")
def export_student(dataset: str, student: str) -> None:
    """Print everything stored about a student, as JSON."""
    path = build_url_path("/v1/datasets/{}/students/{}/export", dataset, student)
    print_json(Client.from_environment().get(path))


@students.command("erase")
def erase_student(
    dataset: str, student: str, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Erase a student permanently."""
    if not yes:
        typer.confirm(f"Erase {student!r} from {dataset}? This cannot be undone.", abort=True)
    client = Client.from_environment()
    path = build_url_path("/v1/datasets/{}/students/{}", dataset, student)
    job = client.request("DELETE", path).json()
    print_record(client.wait_for_job(job), as_json)


@commands.command("audit-log")
def print_audit_log(
    student: Annotated[str | None, typer.Option(help="Only entries about this student.")] = None,
    limit: Annotated[int, typer.Option(help="Maximum number of entries.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """List accesses to student data and changes to keys, newest first."""
    rows = Client.from_environment().get("/v1/audit-log", student=student, limit=limit)["items"]
    print_table(rows, ["at", "actor", "role", "action", "dataset", "course", "student"], as_json)
