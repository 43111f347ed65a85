import pytest

from tellwhy.datasets.parsing.term_calendar import build_calendar, find_unordered_labels


@pytest.mark.parametrize(
    "labels",
    [
        ["Primavera 2021", "Verano 2021", "Otoño 2021", "Primavera 2022"],
        ["Automne 2020-21", "Hiver 2020-21", "Été 2020-21", "Automne 2021-22"],
        ["SoSe 2021", "Wintersemester 2021/22", "SS 22", "WS 22/23"],
        ["VT21", "HT21", "VT22"],
        ["2021年春季", "2021年秋季", "2022年春季"],
        ["Jan 2021", "May 2021", "September 2021"],
        ["Semester One 2021", "Semester Two 2021", "Semester Three 2021"],
        ["2021-I", "2021-II", "2022-I"],
        ["Semester A 2021", "Semester B 2021"],
        ["Year 2021", "Year 2022"],
    ],
)
def test_terms_are_in_calendar_order(labels):
    assert find_unordered_labels(labels) == []
    calendar = build_calendar(dict.fromkeys(sorted(labels), 10))
    assert calendar["term"].to_list() == labels
    assert calendar["years"].is_unique().all()
