"""Detects the format of each uploaded file, and runs the readers in dependency order."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from pydantic import ValidationError

from tellwhy.core.errors import InvalidInputError, TooLargeError
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing import numbers
from tellwhy.datasets.parsing.input_files import InputFile
from tellwhy.datasets.parsing.sheets import TableSource, format_name_list, open_worksheets
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.readers import canonical, canvas, epm, mapping, mapping_schema, moodle, oulad
from tellwhy.datasets.readers.columns import find_first_column
from tellwhy.datasets.readers.mapping_schema import FileRules, list_column_specs, matches_file
from tellwhy.datasets.readers.roster import gradebooks, layout
from tellwhy.datasets.schemas import ImportedFile, ProfileUpdate
from tellwhy.datasets.tables import TABLES

ProgressCallback = Callable[[str, float], None]

_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet"}
_KNOWN_COLUMNS = set().union(*(r.COLUMNS for r in (canonical, canvas, moodle, oulad, layout)))
_ASSESSMENT_HEADERS = "assessment assessment_id assessment_name assignment assignment_name"
# Tested in this order. A file that matches none may be a canonical table or a generic gradebook.
_PLATFORMS = {
    "EPM": (epm.is_epm_table, epm.read_download),
    "OULAD": (oulad.is_oulad_table, oulad.read_download),
    "Moodle log": (moodle.is_log, moodle.read_logs),
    "Canvas activity report": (canvas.is_activity_report, canvas.read_activity_reports),
    "Canvas gradebook": (gradebooks.is_canvas, gradebooks.read_rosters),
}
# Referenced tables are read first. Logs precede gradebooks, which may not name their course.
_READ_ORDER = [
    *("courses", "students", "aliases", "OULAD", "EPM", "Moodle log", "Canvas activity report"),
    *("gradebook", "enrolments", "assessments", "submissions", "events"),
    *("terms", "grades", "advisees", "degrees", "extensions", "groups", "teachers"),
]
ReadStep = tuple[str, Callable[[], None]]


@dataclass
class RowCounter:
    """Counts the rows read, for the report, the progress bar and the limit."""

    max_rows: int
    progress: ProgressCallback
    files: list[InputFile] = field(default_factory=list)
    row_count: int = 0

    def track_source(self, source: TableSource, entry: ImportedFile) -> None:
        self.files.append(source.file)
        source.on_rows = partial(self._add_rows, entry)

    def _add_rows(self, entry: ImportedFile, row_count: int) -> None:
        entry.rows += row_count
        self.row_count += row_count
        if self.row_count > self.max_rows:
            raise TooLargeError(f"An import may have {self.max_rows:,} rows. Import it in parts.")
        bytes_read = sum(file.size * file.fraction_read for file in self.files)
        total_bytes = sum(file.size for file in self.files)
        self.progress(f"Read {self.row_count:,} rows", 0.9 * bytes_read / total_bytes)


def read_files(
    staged: StagedImport, files: Sequence[InputFile], counter: RowCounter, is_admin: bool
) -> None:
    mappings = mapping_schema.parse_mapping(staged.options.mapping)
    profiles = [file for file in files if PurePosixPath(file.name).name.lower() == "profile.json"]
    sources = _open_sources(staged, [file for file in files if file not in profiles], mappings)
    if any(epm.is_log(source.file) for source in sources):
        sources = epm.drop_unused_files(staged, sources)
    steps = _plan_steps(staged, sources, mappings, counter)
    if not steps and not profiles:
        raise InvalidInputError("The upload has no table. Send CSV, xlsx, Parquet or zip files.")
    for kind, _ in steps:
        canonical.check_write_access(kind, is_admin)

    for file in profiles:
        staged.merge_profile(_read_profile(file, is_admin))
    if not profiles and any(kind not in ("OULAD", "EPM") for kind, _ in steps):
        staged.merge_profile(Profile())
    for _, step in sorted(steps, key=lambda step: _READ_ORDER.index(step[0])):
        step()
    if steps and not counter.row_count:
        name = staged.report.files[0].name
        raise InvalidInputError(f"{name} has a header but no rows. Export it again.")


def _plan_steps(
    staged: StagedImport, sources: Sequence[TableSource], mappings: FileRules, counter: RowCounter
) -> list[ReadStep]:
    for pattern in mappings.keys() - {mapping_schema.ANY_FILE}:
        _find_source(sources, pattern)
    lookup_files = {spec.lookup.file for spec in list_column_specs(mappings) if spec.lookup}
    lookups = {name: _find_source(sources, name).read() for name in lookup_files}
    steps: list[ReadStep] = []
    groups, unrecognised = defaultdict(list), []
    entries: dict[tuple[str, str], ImportedFile] = {}
    for source in sources:
        kind = _detect_format(source)
        rules = [r for name in mappings if matches_file(name, source.file) for r in mappings[name]]
        if not rules and any(sheet.source is source for sheet in lookups.values()):
            continue
        if not rules and (kind in (None, "gradebook") or len(sources) == 1):
            rules = mappings.get(mapping_schema.ANY_FILE, [])
        if rules:
            kind = f"mapped to {' and '.join(rule.table for rule in rules)}"
            read_rule = partial(mapping.read_mapped_table, staged, source, lookups=lookups)
            steps += [(rule.table, partial(read_rule, rule)) for rule in rules]
        elif kind in TABLES:
            steps.append((kind, partial(canonical.read_table, staged, kind, source)))
        elif kind:
            # All rosters are read together, since they are compared.
            groups[kind.replace("Canvas gradebook", "gradebook")].append(source)
        else:
            unrecognised.append(source)
            continue
        # EPM's logs are hundreds of files, each named after a student.
        name = epm.LOGS_LABEL if epm.is_log(source.file) else source.file.label
        entry = entries.setdefault((name, kind), ImportedFile(name=name, source=kind, rows=0))
        counter.track_source(source, entry)
    _skip_unrecognised(staged, sources, unrecognised, has_mapping=bool(mappings))
    staged.report.files = list(entries.values())
    for kind, group in groups.items():
        read = _PLATFORMS[kind][1] if kind in _PLATFORMS else gradebooks.read_rosters
        steps.append((kind, partial(read, staged, group)))
    return steps


def _open_sources(
    staged: StagedImport, files: Sequence[InputFile], mappings: FileRules
) -> list[TableSource]:
    expected = _KNOWN_COLUMNS.union(*(spec.column for spec in list_column_specs(mappings)))
    sources = []
    for file in files:
        if epm.is_log(file):
            sources.append(epm.open_log(file))
            continue
        must_be_table = _has_table_suffix(file) or len(files) == 1
        try:
            file_sources = [source for source in open_worksheets(file, expected) if source.headers]
        except InvalidInputError:
            if must_be_table:
                raise
            staged.add_note("skipped", "It is not a table.", file.name)
            continue
        if must_be_table and not file_sources:
            raise InvalidInputError(f"{file.name} is empty. Upload a table with a header row.")
        for source in file_sources:
            source.decimal = source.decimal or staged.options.decimal
            source.date_order = staged.options.date_order
        sources += file_sources
    return sources


def _has_table_suffix(file: InputFile) -> bool:
    return PurePosixPath(file.name).suffix.lower() in _TABLE_SUFFIXES


def _find_source(sources: Sequence[TableSource], pattern: str) -> TableSource:
    if matches := [source for source in sources if matches_file(pattern, source.file)]:
        return matches[0]
    names = format_name_list([source.file.name for source in sources])
    raise InvalidInputError(f"`mapping` names {pattern!r}, which is not among the files: {names}.")


def _detect_format(source: TableSource) -> str | None:
    for platform, (is_match, _) in _PLATFORMS.items():
        if is_match(source):
            return platform
    named_table = canonical.detect_table_by_name(source)
    is_complete = named_table and canonical.has_required_columns(source, named_table)
    table = named_table if is_complete else canonical.detect_table_by_columns(source)
    # Undated marks must not become final scores: their reader names the missing column.
    may_be_marks = table in (None, "enrolments")
    if may_be_marks and (named_table == "submissions" or _has_assessment_rows(source)):
        return "submissions"
    if table:
        return table
    # If the file is named after a table, that table's reader reports the missing column.
    may_be_roster = named_table in (None, "grades", "students") and "term" not in source.headers
    if named_table in ("extensions", "groups", "teachers"):  # as in `Participants, all groups.csv`
        may_be_roster = source.file.stem.lower() != named_table
    return "gradebook" if may_be_roster and gradebooks.is_roster(source) else named_table


def _has_assessment_rows(source: TableSource) -> bool:
    """Return whether the table has a row, with a mark, for each student and assessment."""
    student, assessment, mark = (
        find_first_column(source.headers, names)
        for names in ("student student_id", _ASSESSMENT_HEADERS, "score mark grade points")
    )
    if not (student and assessment and mark):
        return False
    # In a gradebook, a numeric `Assessment` column holds marks.
    titles = source.get_top_rows()[assessment]
    return "course" in source.headers or not numbers.is_mostly_numeric(titles)


def _skip_unrecognised(
    staged: StagedImport,
    sources: Sequence[TableSource],
    unrecognised: Sequence[TableSource],
    has_mapping: bool,
) -> None:
    """Skip notes and extra worksheets. Raise an error for any other unrecognised table."""
    recognised = {source.file.name for source in sources if source not in unrecognised}
    for source in unrecognised:
        file = source.file
        if recognised and (has_mapping or file.name in recognised or not _has_table_suffix(file)):
            staged.add_note("skipped", "It is not a table that is known or mapped.", file.label)
        else:
            headers = format_name_list([header for header in source.headers.values() if header])
            raise InvalidInputError(
                f"{file.label} is not an export that is recognised; its columns are: {headers}."
                " Name it after its canonical table, such as events.csv, or give a `mapping`."
            )


def _read_profile(file: InputFile, is_admin: bool) -> Profile:
    try:
        change = ProfileUpdate.model_validate_json(file.read_bytes(max_bytes=10**7))
    except ValidationError as error:
        first = error.errors()[0]
        location = ".".join(map(str, first["loc"]))
        message = f"{file.name} is not a valid profile: {location} {first['msg']}."
        raise InvalidInputError(message) from error
    overrides = {} if is_admin else {"fit_to_show": False, "synthetic": False}
    return Profile(**change.apply_to({}) | overrides)
