import pytest

from tellwhy.core.errors import InvalidInputError
from tellwhy.studies.design import parser
from tellwhy.studies.design.design import Design, apply_defaults
from tellwhy.studies.sessions import steps

DATASET_CLOCKS = {"oulad": "day", "epm": "action"}


def test_the_trust_protocol_defaults_to_36_advised_decisions():
    design = apply_defaults(Design(protocol="trust", datasets=["oulad"]), {"oulad": "day"})
    kinds = [step.kind for step in steps.build_script(design, [0] * 4 + [1] * 4 + [2] * 4)]
    task = ["unaided", "advised", "advised", "advised"]
    assert kinds == ["consent", "questionnaire", "instructions", *task * 12, "done"]
    assert (design.tasks, design.wrong_share, design.accuracy_band) == (12, 0.25, (0.70, 0.75))


def test_the_interpretability_protocol_defaults_to_the_papers_20_tasks():
    design = apply_defaults(
        Design(protocol="interpretability", datasets=[*DATASET_CLOCKS]), DATASET_CLOCKS
    )
    assert [(item.family, item.dataset) for item in design.conditions] == [
        ("expert", "oulad"),
        ("featuretools", "oulad"),
        ("expert", "epm"),
        ("tsfresh", "epm"),
    ]
    assert (design.tasks, design.tasks_per_condition, design.top_features) == (20, 5, 15)


def test_study_file_loads_its_task_table(tmp_path):
    (tmp_path / "tasks.csv").write_text(
        "Task;Truth;Advice;Options;Mean score;Importance: Mean score\n1;no;yes;yes | no;61,5;0,8\n"
    )
    check = "{question: Awake, options: [yes, no], answer: yes, after_task: 0}"
    text = f"task_table: tasks.csv\nattention_checks: [{check}]\nexclusions: {{unfinished: false}}"
    (tmp_path / "study.yaml").write_text(text)
    design = Design(protocol="trust", **parser.read_study_file(tmp_path / "study.yaml"))
    [task] = design.task_table
    assert (task.task, task.truth, task.options) == ("1", "no", ["yes", "no"])
    assert (task.features, task.importances) == ({"Mean score": 61.5}, {"Mean score": 0.8})
    assert design.attention_checks[0].answer == "yes" and design.exclusions.unfinished is False


def test_invalid_yaml_is_rejected():
    with pytest.raises(InvalidInputError, match="not valid YAML"):
        parser.parse_yaml("levels: [1", "study.yaml")
