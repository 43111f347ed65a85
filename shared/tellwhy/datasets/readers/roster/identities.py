"""Resolves the rows of a gradebook or participants list to students."""

from collections import Counter

import polars as pl

from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing.sheets import Sheet
from tellwhy.datasets.store.identity_resolution import build_alias


def _clear_shared_ids(staged: StagedImport, sheet: Sheet, rows: pl.DataFrame) -> pl.DataFrame:
    for column in ("id", "email", "canvas", "username"):
        is_shared = pl.col(column).is_not_null() & (pl.col("name").n_unique().over(column) > 1)
        reason = "An id or email that several names share identifies none of them."
        staged.add_note("note", reason, sheet.name, rows.select(is_shared.sum()).item())
        rows = rows.with_columns(pl.when(~is_shared).then(column).alias(column))
    rows = rows.with_columns(
        on_canvas="canvas:" + pl.col("canvas"),
        sis="sis:" + pl.col("id"),
        login="username:" + pl.col("username"),
    )
    return staged.drop_erased(rows, "id", "email", "on_canvas", "sis", "login")


def identify_students(staged: StagedImport, sheet: Sheet, rows: pl.DataFrame) -> pl.DataFrame:
    """Give each row its student: a known one by id, alias or unique name, or else a new one."""
    rows = _clear_shared_ids(staged, sheet, rows)
    view = staged.create_view()
    identities, records = view.identities, rows.to_dicts()
    for row in records:
        keys = [row["sis"], row["on_canvas"], row["email"] and build_alias("email", row["email"])]
        # A username may be reassigned, so it identifies only a row with no other identifier.
        keys = keys if any(keys) else [row["login"]]
        matches = (identities.aliases[key] for key in keys if key in identities.aliases)
        row["student"] = row["id"] if row["id"] in identities.students else next(matches, None)
    matched_ids = [row["student"] for row in records if row["student"]]
    unmatched = view.table_store.read("students").filter(~pl.col("student").is_in(matched_ids))
    unmatched = unmatched.select("student", "email", name=pl.coalesce("name", "student"))
    by_name = unmatched.join(rows, "name", "semi").rows_by_key("name", named=True)
    name_counts = Counter((row["course"], row["name"]) for row in records)
    staged.report_duplicate_names(name for (_, name), n in name_counts.items() if name and n > 1)
    name_ordinals = Counter[str]()
    for row in records:
        if row["student"]:
            continue
        name, row_id = row["name"], row["id"] or row["email"] or row["canvas"] or row["username"]
        is_shared = name_counts[row["course"], name] > 1
        candidates = [] if is_shared else by_name.get(name, [])
        enrolled = [c for c in candidates if view.is_enrolled(row["course"], c["student"])]
        compatible = [student for student in enrolled if _is_compatible(row, student)]
        candidates = compatible if row_id else enrolled or candidates
        if len(candidates) == 1:
            row["student"] = candidates[0]["student"]
        elif row_id:
            # A Canvas id may equal another student's id.
            row["student"] = row["on_canvas"] or row_id if row_id in identities.students else row_id
        elif candidates:
            staged.report_duplicate_names([name])
            staged.add_note("skipped", "These rows have only a name, which students share.", rows=1)
        elif name:
            name_ordinals[name] += is_shared
            row["student"] = f"{name} ({name_ordinals[name]})" if name_ordinals[name] > 1 else name
        else:
            staged.add_note("skipped", "These rows have no identifier.", rows=1)
    students = pl.Series([row["student"] for row in records], dtype=pl.String)
    return rows.with_columns(student=students).drop_nulls("student")


def _is_compatible(row: dict[str, str], student: dict[str, str]) -> bool:
    """Return whether `row` and the same-named `student` have no conflicting identifier."""
    by_name_only = student["student"] == row["name"]
    return by_name_only or not (row["id"] or row["canvas"] or (row["email"] and student["email"]))


def store_identities(staged: StagedImport, rows: pl.DataFrame) -> None:
    """Store names and aliases. A blank cell does not overwrite a stored value."""
    stored = staged.base.table_store.read("students").select("student", "name", "email")
    merged = rows.join(stored, "student", "left", suffix="_known", maintain_order="left")
    details = (pl.coalesce(column, f"{column}_known") for column in ("name", "email"))
    staged.upsert("students", merged.select("student", *details))
    other_id = pl.when(pl.col("id") != pl.col("student")).then("id")
    aliases = rows.select("student", "canvas", "username", sis=other_id)
    staged.upsert("aliases", aliases.unpivot(index="student", variable_name="kind").drop_nulls())
