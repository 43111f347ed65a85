import random

import pytest

from tellwhy.core.errors import InvalidInputError
from tellwhy.core.exports import export_table
from tellwhy.datasets.parsing.sheets import read_sheet
from tellwhy.decisions import log_parser
from tellwhy.decisions.schemas import LOG_COLUMNS

HEADER = "participant,condition,task,level,initial,advice,final,truth,trust,seconds"
FIRST_ROW = "007,a,1,1,fail,pass,pass,pass,4,12.5"


def parse_lines(*lines, encoding="utf-8"):
    return log_parser.parse_log(
        read_sheet("\r\n".join(lines).encode(encoding), "log.csv", LOG_COLUMNS)
    )


def test_spreadsheet_dialect_parses_identically():
    saved = [
        "Decisions, spring",
        HEADER.title().replace(",", " ;"),
        "",
        FIRST_ROW.replace(",", ";").replace(".", ","),
    ]
    log, _ = parse_lines(*saved, encoding="utf-16")
    assert log.equals(parse_lines(HEADER, FIRST_ROW)[0])
    assert log["participant", "seconds"].row(0) == ("007", 12.5)


def test_equivalent_labels_are_merged_with_a_note():
    log, notes = parse_lines(HEADER, "p1,a,1.0,1,1.0,1,1,1,,", "p1,a,2.0,1,NA,Yes.,YES,yes,,")
    assert log["task"].to_list() == ["1", "2"]
    assert log["initial", "advice", "final", "truth"].rows() == [
        ("1", "1", "1", "1"),
        (None, "yes", "yes", "yes"),
    ]
    assert "The answer '1.0' was read as '1'." in notes
    assert "The answer 'NA' was read as blank." in notes


@pytest.mark.parametrize("template", ["{}", "${}", "{} %"])
@pytest.mark.parametrize("has_initial", [True, False])
def test_numeric_estimates_are_rejected(template, has_initial):
    rows = []
    for task in range(12):
        initial, advice, final, truth = (template.format(task * 7 + n) for n in (0, 20, 7.5, 18))
        rows.append(f"p,a,{task},1,{initial if has_initial else ''},{advice},{final},{truth},,")
    with pytest.raises(InvalidInputError, match="numeric estimates"):
        parse_lines(HEADER, *rows)


@pytest.mark.parametrize("class_count", [2, 5, 10, 1000])
def test_numbered_classes_are_categorical(class_count):
    generator, rows = random.Random(0), []
    for task in range(200):
        truth, *guesses = (generator.randrange(class_count) for _ in range(4))
        initial = generator.choice([truth, guesses[0]])
        advice = generator.choice([truth, truth, guesses[1]])
        final = generator.choice([initial, advice, advice, guesses[2]])
        rows.append(f"p,a,{task},1,{initial},{advice},{final},{truth},,")
    assert parse_lines(HEADER, *rows)[0].height == 200


def test_total_row_is_skipped_and_accents_are_composed():
    rows = ["p1,guid\u00e9,1,1,a,b,b,b,4,10", "p2,guide\u0301,1,1,a,b,b,b,3,20"]
    log, notes = parse_lines(HEADER, *rows, "Total,,,,,,,,7,30")
    assert log["condition"].to_list() == ["guid\u00e9"] * 2
    assert notes == ["1 trailing rows are totals or other aggregates, and were skipped."]


def test_export_round_trips():
    log, _ = parse_lines(HEADER, FIRST_ROW.replace(",a,", ",+chart,"))
    assert parse_lines(export_table(log, "csv").decode())[0].equals(log)


def test_without_levels_a_repeated_task_is_another_decision():
    log, notes = parse_lines(
        "participant,condition,task,advice,final,truth,age", *["p,a,1,x,x,y,20"] * 3
    )
    assert log.height == 3
    assert notes == [
        "These columns were not read: age.",
        "2 rows repeat a task with no level. Each counts as a decision.",
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",a,2,1,fail,pass,pass,pass,4,1", "row 3: `participant` must have a value"),
        ("007,a,2,1,fail,pass,NA,pass,4,1", "row 3: `final` is 'NA'"),
        ("007,a,2,1,fail,pass,pass,,4,1", "row 3: `truth` must have a value"),
        ("007,a,2,1,fail,,pass,pass,4,1", "row 3: `advice` must have a value"),
        ("007,a,2,1.5,fail,pass,pass,pass,4,1", "row 3: `level` is '1.5'"),
        ("007,a,2,1,fail,pass,pass,pass,high,1", "row 3: `trust` is 'high'"),
        ("007,a,2,1,fail,pass,pass,pass,4,-1", "row 3: `seconds` is '-1'"),
        ("007,a,2,1,fail,pass,pass,pass,4,1e999", "row 3: `seconds`"),
        (FIRST_ROW, "row 3: `level` is '1', which is duplicated"),
    ],
)
def test_error_names_file_row_and_value(row, message):
    with pytest.raises(InvalidInputError, match=f"log.csv, {message}"):
        parse_lines(HEADER, FIRST_ROW, row)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER], "no decisions"),
        ([HEADER.replace("truth", "answer"), FIRST_ROW], "no column `truth`"),
        ([HEADER, *(f"p,a,{i},1,,{i % 2},{i % 2},{'yn'[i % 2]},," for i in range(12))], "labels"),
    ],
)
def test_invalid_file_is_rejected(lines, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_lines(*lines)
