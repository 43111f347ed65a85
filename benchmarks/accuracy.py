"""Accuracy on OULAD (train on 2013, test on 2014) and on EPM (cross-validated by student)."""

from typing import Any

from benchmarks.harness import build_parser, print_result, run_fresh_server
from tellwhy_api.cli.commands.imports import import_paths
from tests.support.server import ApiClient, make_unique_name

REQUIRED_AUC = {13: 0.705, 27: 0.755, 41: 0.780, 55: 0.815}
REQUIRED_R2 = {"default": 0.60, "tsfresh": 0.480, "expert": 0.443}


def split_oulad(api: ApiClient, dataset: str) -> dict[str, list[str]]:
    courses = [course["course"] for course in api.get_items(f"/v1/datasets/{dataset}/courses")]
    return {
        "train_courses": [course for course in courses if "-2013" in course],
        "test_courses": [course for course in courses if "-2014" in course],
    }


def train_model(api: ApiClient, **recipe: Any) -> dict[str, Any]:
    name = make_unique_name("model")
    api.run_job("/v1/models", {"name": name, **recipe})
    return api.get(f"/v1/models/{name}")


def extract_metrics(card: dict[str, Any], main_metric: str, *other_metrics: str) -> dict[str, Any]:
    return {
        **{name: round(card["metrics"][name], 4) for name in (main_metric, *other_metrics)},
        "interval": [round(limit, 3) for limit in card["intervals"][main_metric]],
        "baseline": round(card["baseline"]["metrics"][main_metric], 3),
        "features": {family["family"]: family["used"] for family in card["screening"]},
        "enrolments": card["evaluation"]["enrolments"],
    }


def main() -> None:
    data_directory = build_parser(__doc__).parse_args().data
    with run_fresh_server() as server:
        api = server.api
        oulad, epm = api.create_dataset(), api.create_dataset()
        import_paths(api, oulad, [data_directory / "oulad"])
        split = split_oulad(api, oulad)
        for day, required in REQUIRED_AUC.items():
            for settings in ({"marking_days": 0}, {"marking_days": 0, "max_features": 15}, {}):
                card = train_model(api, dataset=oulad, as_of_day=day, **split, **settings)
                goal = {"required": required} if settings == {"marking_days": 0} else {}
                metrics = extract_metrics(card, "auc", "calibration_error")
                print_result("accuracy on OULAD", day=day, **settings, **metrics, **goal)

        import_paths(api, epm, [data_directory / "epm.zip"])
        for family, required in REQUIRED_R2.items():
            options = {} if family == "default" else {"families": [family]}
            card = train_model(api, dataset=epm, as_of_day=0, target="score", **options)
            print_result(
                "accuracy on EPM", model=family, **extract_metrics(card, "r2"), required=required
            )


if __name__ == "__main__":
    main()
