import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from tellwhy.core.errors import InvalidInputError, NotFoundError
from tellwhy_api.cli.client import ApiError, Client, build_url_path, drop_unset_options
from tellwhy_api.cli.output import JsonOption, print_json, print_table, print_text

commands = typer.Typer()

# Multipart forms limit the number of parts, and processes the number of open files.
_MAX_UNZIPPED_FILES = 100
Text = str | None


def import_paths(client: Client, dataset: str, paths: Sequence[Path], **options: Any) -> Any:
    """Upload files and directories, wait for the job, and return its report."""
    files_by_name = {
        name: file for root in paths for name, file in _list_files(root, len(paths) > 1)
    }
    if not files_by_name:
        raise InvalidInputError(f"No files to import in {', '.join(map(str, paths))}.")
    with ExitStack() as stack:
        if len(files_by_name) > _MAX_UNZIPPED_FILES:
            files = [("files", ("upload.zip", stack.enter_context(_create_archive(files_by_name))))]
        else:
            files = [
                ("files", (n, stack.enter_context(f.open("rb")))) for n, f in files_by_name.items()
            ]
        url = build_url_path("/v1/datasets/{}/imports", dataset)
        job = client.post(url, files=files, data=drop_unset_options(options))
    return client.wait_for_job(job, "Importing")


def _list_files(root: Path, include_parent: bool) -> Iterator[tuple[str, Path]]:
    if root.is_file():
        yield f"{root.parent.name}/{root.name}".lstrip("/") if include_parent else root.name, root
    for file in sorted(root.rglob("*")):
        relative_path = file.relative_to(root)
        if file.is_file() and not any(part.startswith((".", "~$")) for part in relative_path.parts):
            yield (root.name / relative_path if include_parent else relative_path).as_posix(), file


def _create_archive(files: dict[str, Path]) -> Any:
    import tempfile
    import zipfile

    archive_file = tempfile.TemporaryFile()  # noqa: SIM115
    with zipfile.ZipFile(archive_file, "w", strict_timestamps=False) as archive:
        for name, file in files.items():
            archive.write(file, name)
    return archive_file


@commands.command("import")
def import_files(
    dataset: Annotated[str, typer.Argument(help="Its name. It is created if it does not exist.")],
    paths: Annotated[list[Path], typer.Argument(exists=True, help="Files, archives, directories.")],
    course: Annotated[Text, typer.Option(help="The course id, for files without one.")] = None,
    starts_on: Annotated[Text, typer.Option(help="Its first day, as YYYY-MM-DD.")] = None,
    ends_on: Annotated[Text, typer.Option(help="Its last day.")] = None,
    timezone: Annotated[Text, typer.Option(help="Its time zone, such as Europe/Dublin.")] = None,
    outcome_column: Annotated[Text, typer.Option(help="The gradebook's final score.")] = None,
    pass_mark: Annotated[Text, typer.Option(help="The lowest score or letter that passes.")] = None,
    missing_score: Annotated[
        Text, typer.Option(help="The outcome without a final score: fail or unknown.")
    ] = None,
    accept_current_score: Annotated[
        bool,
        typer.Option(
            "--accept-current-score",
            help="Use Canvas's Current Score although Final Score gives other outcomes.",
        ),
    ] = False,
    date_order: Annotated[Text, typer.Option(help="dmy, mdy or ymd, if that is unclear.")] = None,
    decimal: Annotated[Text, typer.Option(help="The decimal mark, if that is unclear.")] = None,
    mapping: Annotated[
        typer.FileText | None, typer.Option(encoding="utf-8-sig", help="A column mapping's file.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only report.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Import OULAD, EPM, Moodle or Canvas exports, or any table with a mapping."""
    client = Client.from_environment()
    options = {
        "course": course,
        "starts_on": starts_on,
        "ends_on": ends_on,
        "timezone": timezone,
        "outcome_column": outcome_column,
        "pass_mark": pass_mark,
        "missing_score": missing_score,
        "accept_current_score": accept_current_score,
        "date_order": date_order,
        "decimal": decimal,
        "mapping": mapping and mapping.read(),
        "dry_run": dry_run,
    }
    with _ensure_dataset(client, dataset):
        try:
            report = import_paths(client, dataset, paths, **options)
        except ApiError as error:
            raise ApiError(_rename_options(str(error)), error.status) from None
    print_json(report) if as_json else print_report(report)


@contextmanager
def _ensure_dataset(client: Client, dataset: str) -> Iterator[None]:
    """Create `dataset` if it is absent, and delete it again if nothing is imported."""
    if dataset in {row["name"] for row in client.get_items("/v1/datasets")}:
        yield
        return
    client.post("/v1/datasets", {"name": dataset})
    url = build_url_path("/v1/datasets/{}", dataset)
    try:
        yield
    finally:
        jobs = client.get_items("/v1/jobs", dataset=dataset)
        has_active_job = any(job["state"] in ("queued", "running") for job in jobs)
        if not has_active_job and not client.get(f"{url}/imports", limit=1)["total"]:
            client.delete(url)


def _rename_options(message: str) -> str:
    """Replace API fields in `message` with options, such as `starts_on` with --starts-on."""
    return re.sub(r"(?<=[Ss]et )`(\w+)`", lambda m: f"--{m[1].replace('_', '-')}", message)


def print_report(report: dict[str, Any]) -> None:
    print_table(report["files"], ["name", "source", "rows"])
    if changes := [{"table": table, **counts} for table, counts in report["tables"].items()]:
        print_text()
        print_table(changes, ["table", "added", "updated", "unchanged"])
    print_text()
    if report["outcomes"]:
        print_text(
            "Outcomes: " + ", ".join(f"{n:,} {name}" for name, n in report["outcomes"].items())
        )
    locations_by_note = defaultdict(list)
    for note in report["notes"]:
        location_parts = filter(None, [note["rows"] and f"{note['rows']:,}", note["file"]])
        locations_by_note[note["action"].capitalize(), note["reason"]].append(
            " in ".join(location_parts)
        )
    for (action, reason), locations in locations_by_note.items():
        location = "; ".join(filter(None, locations))
        print_text(f"{action}{f' ({location})' if location else ''}: {_rename_options(reason)}")
    if report["namesakes"]:
        print_text(f"Namesakes: {'; '.join(report['namesakes'])}")
    if report["not_enrolled"]:
        print_text(f"Not enrolled: {'; '.join(report['not_enrolled'])}")
    if report["dry_run"]:
        print_text("This was a dry run: nothing has changed.")
    else:
        print_text(
            f"Imported as {report['id']}." if report["id"] else "The dataset had all of this."
        )


@commands.command("imports")
def list_imports(dataset: str, as_json: JsonOption = False) -> None:
    """List a dataset's imports, newest first."""
    rows = Client.from_environment().get_items(build_url_path("/v1/datasets/{}/imports", dataset))
    if not as_json:
        for row in rows:
            row["files"] = [file["name"] for file in row["report"]["files"]]
            row["tables"] = list(row["report"]["tables"])
    print_table(rows, ["id", "created_at", "files", "tables"], as_json)


@commands.command("undo")
def undo_import(
    dataset: str,
    id: Annotated[Text, typer.Argument(help="By default the latest import of files.")] = None,
) -> None:
    """Undo an import, and withdraw the predictions that were made from it."""
    client, url = Client.from_environment(), build_url_path("/v1/datasets/{}/imports", dataset)
    # The latest import may be rows posted by an LMS, which would not send them again.
    id = id or next((row["id"] for row in client.get_items(url) if row["report"]["files"]), None)
    if not id:
        raise NotFoundError(f"Dataset {dataset} has no import of files to undo.")
    url += build_url_path("/{}", id)
    courses = client.get(url)["report"]["courses"]
    client.delete(url)
    print_text(f"Import {id} is undone.")
    if courses:
        print_text(f"Any predictions made since then are withdrawn from: {', '.join(courses)}.")


@commands.command("sample")
def write_sample(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="A new or empty directory.")],
) -> None:
    """Write synthetic Moodle exports of two finished courses and a running one."""
    from tellwhy.datasets.synthetic import moodle

    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InvalidInputError(f"{folder} is not empty. Name a new directory.")
    for name, rows in moodle.generate_exports().items():
        rows.write_csv(folder / name, null_value="-")
        print_text(str(folder / name))
