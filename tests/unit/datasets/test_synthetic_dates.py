from tellwhy.datasets.synthetic import generate


def test_many_synthetic_courses_are_all_recent():
    starts = generate(2, finished=40, running=1, length_days=20)["courses"]["starts_on"]
    assert starts.is_sorted()
    assert (starts.max() - starts.min()).days <= 6 * (20 + 28)
