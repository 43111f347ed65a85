from typing import Annotated

import typer

from tellwhy_api.cli.client import Client, build_url_path
from tellwhy_api.cli.output import JsonOption, print_record, print_table

commands = typer.Typer()
jobs = typer.Typer(help="List, wait for and cancel jobs.")
commands.add_typer(jobs, name="jobs")


@jobs.callback(invoke_without_command=True)
def list_jobs(
    context: typer.Context,
    state: Annotated[str | None, typer.Option(help="Only jobs in this state.")] = None,
    as_json: JsonOption = False,
) -> None:
    if context.invoked_subcommand is None:
        rows = Client.from_environment().get("/v1/jobs", state=state, limit=50)["items"]
        print_table(rows, ["id", "kind", "dataset", "state", "stage", "error"], as_json)


@jobs.command("wait")
def wait_for_job(job: str, as_json: JsonOption = False) -> None:
    """Wait for a job to end, and print its result."""
    client = Client.from_environment()
    print_record(client.wait_for_job(client.get(build_url_path("/v1/jobs/{}", job))), as_json)


@jobs.command("cancel")
def cancel_job(job: str, as_json: JsonOption = False) -> None:
    """Cancel a job."""
    print_record(Client.from_environment().post(build_url_path("/v1/jobs/{}/cancel", job)), as_json)
