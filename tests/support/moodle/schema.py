"""DDL for the Moodle tables that the connector may read, in PostgreSQL and MariaDB.

Names, types and indexes follow Moodle 5.1. The log has every column; the other tables omit
presentation settings, and the indexes on them.
"""

from dataclasses import dataclass

INTEGER, OPTIONAL_INTEGER = "bigint NOT NULL DEFAULT 0", "bigint"
FLAG, TRUE_FLAG = "smallint NOT NULL DEFAULT 0", "smallint NOT NULL DEFAULT 1"
DECIMAL, OPTIONAL_DECIMAL = "numeric(10,5) NOT NULL DEFAULT 0", "numeric(10,5)"
MAX_GRADE = "numeric(10,5) NOT NULL DEFAULT 100"


def define_string(length):
    return f"varchar({length}) NOT NULL DEFAULT ''"


@dataclass(frozen=True)
class Table:
    """`columns` maps a type to space-separated names; an index is comma-separated names."""

    columns: dict[str, str]
    indexes: str = ""
    unique_indexes: str = ""


GRADE_COLUMNS = {
    INTEGER: "itemid userid hidden locked locktime exported overridden excluded feedbackformat",
    OPTIONAL_INTEGER: "rawscaleid usermodified timemodified",
    OPTIONAL_DECIMAL: "rawgrade finalgrade",
    MAX_GRADE: "rawgrademax",
    DECIMAL: "rawgrademin",
    "text": "feedback information",
}


def extend_grade_columns(columns):
    return GRADE_COLUMNS | {
        sql_type: f"{GRADE_COLUMNS.get(sql_type, '')} {names}"
        for sql_type, names in columns.items()
    }


LOG_TABLE = "logstore_standard_log"
TABLES = {
    "course": Table(
        {
            INTEGER: "category sortorder startdate enddate defaultgroupingid timecreated "
            "timemodified",
            define_string(1333): "fullname",
            define_string(255): "shortname",
            define_string(100): "idnumber",
            define_string(21): "format",
            FLAG: "relativedatesmode groupmode groupmodeforce",
            TRUE_FLAG: "visible showgrades",
        },
        "category idnumber shortname sortorder",
    ),
    "course_modules": Table(
        {
            INTEGER: "course module instance section added groupingid completionexpected",
            FLAG: "groupmode completion deletioninprogress",
            TRUE_FLAG: "visible visibleoncoursepage",
            "varchar(100)": "idnumber",
            "text": "availability",
        },
        "course groupingid idnumber,course instance module visible",
    ),
    "modules": Table({define_string(20): "name", TRUE_FLAG: "visible"}, "name"),
    "context": Table(
        {INTEGER: "contextlevel instanceid", "varchar(255)": "path", FLAG: "depth locked"},
        "instanceid path",
        "contextlevel,instanceid",
    ),
    "role": Table(
        {
            define_string(255): "name",
            define_string(100): "shortname",
            define_string(30): "archetype",
            INTEGER: "sortorder",
        },
        unique_indexes="shortname sortorder",
    ),
    "role_assignments": Table(
        {
            INTEGER: "roleid contextid userid timemodified modifierid itemid sortorder",
            define_string(100): "component",
        },
        "component,itemid,userid contextid roleid roleid,contextid sortorder userid "
        "userid,contextid,roleid",
    ),
    "user": Table(
        {
            FLAG: "deleted suspended",
            INTEGER: "mnethostid",
            define_string(100): "username firstname lastname email",
            define_string(255): "password idnumber",
        },
        "deleted email firstname idnumber lastname",
        "mnethostid,username",
    ),
    "enrol": Table(
        {define_string(20): "enrol", INTEGER: "status courseid", "varchar(50)": "password"},
        "courseid enrol",
    ),
    "user_enrolments": Table(
        {INTEGER: "status enrolid userid timestart timeend modifierid timecreated timemodified"},
        "enrolid modifierid userid",
        "enrolid,userid",
    ),
    "groups": Table(
        {INTEGER: "courseid", define_string(254): "name", "varchar(50)": "enrolmentkey"},
        "courseid",
    ),
    "groups_members": Table(
        {INTEGER: "groupid userid timeadded itemid", define_string(100): "component"},
        "groupid userid",
        "userid,groupid",
    ),
    "groupings_groups": Table({INTEGER: "groupingid groupid timeadded"}, "groupid groupingid"),
    "assign": Table(
        {
            INTEGER: "course duedate allowsubmissionsfromdate grade timemodified cutoffdate "
            "gradingduedate teamsubmissiongroupingid timelimit",
            define_string(1333): "name",
            FLAG: "nosubmissions submissiondrafts teamsubmission requireallteammemberssubmit "
            "blindmarking revealidentities markingworkflow preventsubmissionnotingroup",
        },
        "course teamsubmissiongroupingid",
    ),
    "assign_overrides": Table(
        {
            INTEGER: "assignid",
            OPTIONAL_INTEGER: "groupid userid sortorder allowsubmissionsfromdate duedate "
            "cutoffdate timelimit",
        },
        "assignid groupid userid",
    ),
    "assign_user_flags": Table(
        {
            INTEGER: "userid assignment locked extensionduedate allocatedmarker",
            FLAG: "mailed",
            "varchar(20)": "workflowstate",
        },
        "assignment mailed userid",
    ),
    "assign_submission": Table(
        {
            INTEGER: "assignment userid timecreated timemodified groupid attemptnumber",
            OPTIONAL_INTEGER: "timestarted",
            "varchar(10)": "status",
            FLAG: "latest",
        },
        "assignment assignment,userid,groupid,latest attemptnumber userid",
        "assignment,userid,groupid,attemptnumber",
    ),
    "quiz": Table(
        {
            INTEGER: "course timeopen timeclose",
            define_string(1333): "name",
            define_string(255): "password",
        },
        "course",
    ),
    "quiz_overrides": Table(
        {
            INTEGER: "quiz",
            OPTIONAL_INTEGER: "groupid userid timeopen timeclose",
            "varchar(255)": "password",
        },
        "groupid quiz userid",
    ),
    "quiz_attempts": Table(
        {
            INTEGER: "quiz userid uniqueid currentpage timestart timefinish timemodified",
            "integer NOT NULL DEFAULT 0": "attempt",
            "text": "layout",
            FLAG: "preview",
            define_string(16): "state",
            OPTIONAL_INTEGER: "timecheckstate",
            OPTIONAL_DECIMAL: "sumgrades",
        },
        "quiz state,timecheckstate userid",
        "quiz,userid,attempt uniqueid",
    ),
    "grade_items": Table(
        {
            OPTIONAL_INTEGER: "courseid categoryid iteminstance itemnumber scaleid outcomeid "
            "timecreated timemodified",
            "varchar(1333)": "itemname",
            define_string(30): "itemtype",
            "varchar(30)": "itemmodule",
            "varchar(255)": "idnumber",
            "text": "calculation",
            TRUE_FLAG: "gradetype",
            MAX_GRADE: "grademax",
            DECIMAL: "grademin gradepass aggregationcoef aggregationcoef2",
            INTEGER: "sortorder hidden locked locktime needsupdate",
            FLAG: "weightoverride",
        },
        "categoryid courseid gradetype idnumber,courseid itemtype,itemmodule,iteminstance,courseid "
        "itemtype,needsupdate locked,locktime outcomeid scaleid",
    ),
    "grade_grades": Table(
        extend_grade_columns(
            {
                OPTIONAL_INTEGER: "timecreated",
                OPTIONAL_DECIMAL: "aggregationweight",
                DECIMAL: "deductedmark",
                "varchar(10) NOT NULL DEFAULT 'unknown'": "aggregationstatus",
            }
        ),
        "itemid locked,locktime rawscaleid usermodified userid",
        "userid,itemid",
    ),
    "grade_grades_history": Table(
        extend_grade_columns(
            {INTEGER: "action oldid", OPTIONAL_INTEGER: "loggeduser", "varchar(255)": "source"}
        ),
        "action itemid loggeduser oldid rawscaleid timemodified usermodified userid "
        "userid,itemid,timemodified",
    ),
    "scale": Table(
        {INTEGER: "courseid userid timemodified", define_string(255): "name", "text": "scale"},
        "courseid userid",
    ),
    LOG_TABLE: Table(
        {
            define_string(255): "eventname",
            define_string(100): "component action target",
            "varchar(50)": "objecttable",
            define_string(1): "crud",
            FLAG: "edulevel anonymous",
            INTEGER: "contextid contextlevel contextinstanceid userid timecreated",
            OPTIONAL_INTEGER: "objectid courseid relateduserid realuserid",
            "text": "other",
            "varchar(10)": "origin",
            "varchar(45)": "ip",
        },
        "contextid courseid courseid,anonymous,timecreated realuserid relateduserid timecreated "
        "userid userid,contextlevel,contextinstanceid,crud,edulevel,timecreated",
    ),
}


def build_create_statement(table_name, quoted_name, is_unlogged=False):
    definitions = [
        f"{column} {sql_type}"
        for sql_type, columns in TABLES[table_name].columns.items()
        for column in columns.split()
    ]
    kind = "UNLOGGED TABLE" if is_unlogged else "TABLE"
    return f"CREATE {kind} {quoted_name} (id bigint PRIMARY KEY, {', '.join(definitions)})"


def build_index_statements(table_name, quoted_name, prefix):
    table = TABLES[table_name]
    indexes = [("INDEX", columns) for columns in table.indexes.split()]
    indexes += [("UNIQUE INDEX", columns) for columns in table.unique_indexes.split()]
    return [
        f"CREATE {kind} {prefix}{table_name}_{number}_ix ON {quoted_name} ({columns})"
        for number, (kind, columns) in enumerate(indexes)
    ]
