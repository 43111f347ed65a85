"""Reads any other table, through a mapping from its columns to those of a canonical table."""

from collections.abc import Iterator, Mapping

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.ingestion.degree_outcomes import derive_degree_outcomes
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing.sheets import Sheet, TableSource, format_name_list
from tellwhy.datasets.readers import canonical, mapping_schema
from tellwhy.datasets.readers.mapping_schema import ColumnSpec, MappingRule
from tellwhy.datasets.readers.roster import gradebooks
from tellwhy.datasets.tables import TABLES

LookupTables = Mapping[str, Sheet]


def read_mapped_table(
    staged: StagedImport, source: TableSource, rule: MappingRule, lookups: LookupTables
) -> None:
    sheets = _select_rows(staged, source, rule)
    mapped = (_map_columns(staged, sheet, rule, lookups) for sheet in sheets)
    if rule.table == "gradebook":
        for sheet in mapped:
            gradebooks.load_gradebook(staged, sheet, "score" if "score" in rule.columns else None)
    elif rule.table == "degrees":
        for sheet in mapped:
            _load_degrees(staged, sheet, rule)
    else:
        canonical.load_sheets(staged, rule.table, mapped, source.file.label)


def _select_rows(staged: StagedImport, source: TableSource, rule: MappingRule) -> Iterator[Sheet]:
    """Yield the source's rows, without summary rows and those that `rule.where` excludes."""
    identity_columns = {
        column
        for name in canonical.IDENTITY_COLUMNS
        for column in (rule.columns[name].column if name in rule.columns else [name])
    }
    matched_count = 0
    for sheet in canonical.read_records(staged, rule.table, source, identity_columns):
        if not rule.where:
            yield sheet
            continue
        sheet.require_columns(*rule.where)
        conditions = (
            _fold_case(sheet.read_text(column)).is_in(_fold_case(pl.Series(values)).implode())
            for column, values in rule.where.items()
        )
        matched = sheet.filter(pl.all_horizontal(conditions))
        reason = f"These rows do not match `where` in the rule for `{rule.table}`."
        staged.add_note("skipped", reason, sheet.name, len(sheet.frame) - len(matched.frame))
        matched_count += len(matched.frame)
        if len(matched.frame):
            yield matched
    # One of several rules may match nothing, as a rule for withdrawals does in the first week.
    is_only_rule = sum(map(len, mapping_schema.parse_mapping(staged.options.mapping).values())) == 1
    if rule.where and not matched_count and is_only_rule:
        headers = format_name_list([source.headers[name] for name in rule.where])
        raise InvalidInputError(
            f"{source.file.label}: no row matches `where`. Check its values for: {headers}."
        )


def _fold_case(cells: pl.Series) -> pl.Series:
    return cells.fill_null("").str.normalize("NFKC").str.to_lowercase()


def _map_columns(
    staged: StagedImport, sheet: Sheet, rule: MappingRule, lookups: LookupTables
) -> Sheet:
    source_columns = {column for spec in rule.columns.values() for column in spec.column}
    sheet.require_columns(*sorted(source_columns))
    table = TABLES.get(rule.table)
    fixed_columns = table.schema if table else ("student", "term")
    keep_all = rule.other_columns == "keep" or rule.table == "gradebook"
    unmapped = [name for name in sheet.columns if name not in {*source_columns, *rule.columns}]
    retained = [column for column in unmapped if keep_all or column in fixed_columns]
    if dropped := [sheet.headers[c] for c in unmapped if c not in {*retained, *rule.where}]:
        staged.add_note("skipped", f"The mapping omits: {format_name_list(dropped)}.", sheet.name)
    specs = rule.columns.items()
    columns = {name: _build_column(staged, sheet, name, spec, lookups) for name, spec in specs}
    frame = pl.DataFrame(columns | {column: sheet.frame[column] for column in retained})
    headers = {name: sheet.headers[spec.column[0]] for name, spec in specs if spec.column}
    mapped = Sheet(sheet.source, frame, sheet.row_numbers, headers)

    key = [column for column in table.key if column in frame.columns] if table else []
    if rule.repeats == "refuse" or not key:
        return mapped
    row = pl.struct(key)
    is_selected = row.is_first_distinct() if rule.repeats == "first" else row.is_last_distinct()
    deduplicated = mapped.filter(is_selected)
    reason = f"These rows repeat a key, and the mapping keeps the {rule.repeats}."
    staged.add_note("merged", reason, sheet.name, len(frame) - len(deduplicated.frame))
    return deduplicated


def _build_column(
    staged: StagedImport, sheet: Sheet, name: str, spec: ColumnSpec, lookups: LookupTables
) -> pl.Series:
    if not spec.column:
        return sheet.repeat_value(spec.value or None)
    joined = pl.concat_str(spec.column, separator=" ", ignore_nulls=True).replace("", None)
    values = sheet.frame.select(joined).to_series()
    value_count = values.count()
    if spec.pattern:
        try:
            values = values.str.extract(spec.pattern, 1 if "(" in spec.pattern else 0)
        except pl.exceptions.PolarsError as error:
            raise InvalidInputError(f"`mapping`: the pattern of `{name}` is not valid.") from error
    if lookup := spec.lookup:
        table = lookups[lookup.file]
        table.require_columns(lookup.key, lookup.value)
        pairs = dict(zip(table.read_text(lookup.key), table.read_text(lookup.value), strict=True))
        pairs.pop(None, None)
        values = values.replace_strict(pairs, default=None, return_dtype=pl.String)
    reason = f"`pattern` or `lookup` gives no `{name}` for these rows, so it is blank."
    staged.add_note("missing", reason, sheet.name, value_count - values.count())
    return values.fill_null("").str.strip_chars().replace(spec.values).replace("", None)


def _load_degrees(staged: StagedImport, sheet: Sheet, rule: MappingRule) -> None:
    degrees = pl.DataFrame([sheet.read_ids(column, True) for column in ("student", "term")])
    degrees = degrees.with_columns(staged.restore_ids(degrees["student"], sheet.name))
    students, terms = map(staged.base.table_store.read, ("students", "terms"))
    if terms.is_empty():
        raise InvalidInputError(f"{sheet.name}: degrees need a `terms` table. Import both.")
    unmatched_count = len(degrees.join(students, "student", "anti"))
    reason = "These degrees are of unknown students."
    staged.add_note("skipped", reason, sheet.name, unmatched_count)
    # Importing one year's degrees must not remove the stored ones.
    stored = students.filter(outcome="pass").select("student", term="outcome_term").drop_nulls()
    degrees = pl.concat([stored, degrees])
    rows = derive_degree_outcomes(students, terms, degrees, rule.records_end_by, rule.years)
    staged.upsert("students", rows["student", "outcome", "outcome_term"], count_changes=False)
    staged.report.outcomes = dict(rows["outcome"].drop_nulls().value_counts().iter_rows())
