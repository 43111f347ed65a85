"""The starter model's AUC on OULAD's 2014 courses, and on one Moodle course."""

from typing import Any

from benchmarks.accuracy import split_oulad, train_model
from benchmarks.harness import build_parser, print_result, run_fresh_server
from tellwhy_api.cli.commands.imports import import_paths

REQUIRED_AUC = {13: 0.69, 27: 0.74, 55: 0.79}
MOODLE_OPTIONS: dict[str, Any] = {
    "course": "moodle",
    "starts_on": "2018-01-22",
    "outcome_column": "Overall",
    "pass_mark": 40,
}


def extract_auc(card: dict[str, Any]) -> dict[str, Any]:
    return {
        "auc": round(card["metrics"]["auc"], 5),
        "interval": [round(limit, 3) for limit in card["intervals"]["auc"]],
        **{name: round(card["metrics"][name], 3) for name in ("recall", "false_positive_rate")},
        "enrolments": card["evaluation"]["enrolments"],
    }


def main() -> None:
    data_directory = build_parser(__doc__).parse_args().data
    with run_fresh_server() as server:
        api = server.api
        oulad, moodle = api.create_dataset(), api.create_dataset()
        import_paths(api, oulad, [data_directory / "oulad"])
        # The starter fits nothing: `train_courses` only excludes their students from the test.
        recipe = {"algorithm": "starter", "marking_days": 0, **split_oulad(api, oulad)}
        for day, required in REQUIRED_AUC.items():
            card = train_model(api, dataset=oulad, as_of_day=day, **recipe)
            print_result("starter on OULAD", day=day, **extract_auc(card), required=required)

        import_paths(api, moodle, [data_directory / "moodle"], **MOODLE_OPTIONS)
        for day in REQUIRED_AUC:
            card = train_model(api, dataset=moodle, as_of_day=day, algorithm="starter")
            print_result("starter on Moodle", day=day, **extract_auc(card))


if __name__ == "__main__":
    main()
