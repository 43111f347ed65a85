"""The columns that the connector reads, and the test that its account may read them."""

from tellwhy.integrations.connectors.moodle.database import Database
from tellwhy.integrations.connectors.source import SourceError

# docs/moodle.md grants exactly these.
REQUIRED_COLUMNS = {
    table: columns.split()
    for table, columns in {
        "course": "id shortname format startdate enddate groupmode relativedatesmode",
        "context": "id contextlevel instanceid",
        "role": "id archetype",
        "role_assignments": "roleid contextid userid",
        "user": "id idnumber firstname lastname email deleted suspended",
        "enrol": "id courseid status",
        "user_enrolments": "enrolid userid status timestart timeend timecreated timemodified",
        "groups": "id courseid name",
        "groups_members": "groupid userid",
        "groupings_groups": "groupingid groupid",
        "modules": "id name",
        "course_modules": "course module instance visible availability deletioninprogress",
        "assign": "id course name duedate nosubmissions teamsubmission teamsubmissiongroupingid",
        "assign_overrides": "assignid userid groupid sortorder duedate",
        "assign_user_flags": "assignment userid extensionduedate",
        "assign_submission": "assignment userid groupid status timemodified",
        "quiz": "id course name timeclose",
        "quiz_overrides": "quiz userid groupid timeclose",
        "quiz_attempts": "quiz userid preview state timefinish",
        "grade_items": "id courseid categoryid itemname itemtype itemmodule iteminstance"
        " itemnumber gradetype grademin grademax gradepass aggregationcoef aggregationcoef2"
        " hidden needsupdate",
        "grade_grades": "itemid userid finalgrade rawgrademin rawgrademax hidden excluded"
        " overridden timemodified",
        "grade_grades_history": "id itemid userid finalgrade rawgrademin rawgrademax hidden"
        " excluded timemodified",
        "logstore_standard_log": "id eventname crud objectid contextlevel contextinstanceid userid"
        " courseid relateduserid realuserid anonymous origin other timecreated",
    }.items()
}


def check_permissions(database: Database) -> None:
    """Raise a `SourceError` that names every table and column that cannot be read."""
    failures: dict[str, list[str]] = {"denied": [], "missing": []}
    readable_count = 0
    for table, columns in REQUIRED_COLUMNS.items():
        from_sql = f"FROM {{{table}}} t WHERE 1 = 0"
        if not database.find_access_error(f"SELECT t.{', t.'.join(columns)} {from_sql}"):
            readable_count += 1
            continue
        errors = {c: database.find_access_error(f"SELECT t.{c} {from_sql}") for c in columns}
        for error, descriptions in failures.items():
            if failed_columns := [column for column in columns if errors[column] == error]:
                descriptions.append(f"{database.table_prefix}{table} ({', '.join(failed_columns)})")
    sentences = []
    if not readable_count:
        sentences.append(
            f"No Moodle table with the prefix {database.table_prefix!r} can be read. Check"
            " `table_prefix` and the database's name."
        )
    if failures["denied"]:
        sentences.append(f"The account needs SELECT on {'; '.join(failures['denied'])}.")
    if failures["missing"] and readable_count:
        sentences.append(f"The database has no {'; '.join(failures['missing'])}.")
    if sentences:
        raise SourceError(" ".join([*sentences, "docs/moodle.md has the GRANT statements."]))
