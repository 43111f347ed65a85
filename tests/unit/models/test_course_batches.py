from hypothesis import given
from hypothesis import strategies as st

from tellwhy.datasets import snapshot


@given(st.lists(st.integers(0, 1000), max_size=200))
def test_batches_keep_order_and_only_a_single_course_exceeds_the_limit(sizes):
    batches = snapshot.batch_courses(sizes, int)
    assert [size for batch in batches for size in batch] == sizes
    for batch in batches:
        assert 0 < len(batch) <= snapshot.MAX_BATCH_COURSES
        assert len(batch) == 1 or sum(batch) <= snapshot.MAX_BATCH_STUDENTS
