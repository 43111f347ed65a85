import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tellwhy.core.errors import RateLimitError
from tellwhy_api.web import limits


@given(st.lists(st.text(st.sampled_from('[{"\\u0d8é😀')), max_size=50))
def test_string_contents_never_count_as_nesting_or_invalid_escapes(texts):
    assert limits._check_json(json.dumps({"texts": texts}).encode(), max_depth=2) is None


def test_the_rate_limit_allows_a_burst_per_client():
    rate_limiter = limits.RateLimiter()
    for _ in range(limits.BURST_SECONDS):
        rate_limiter.record_request("client-1", per_second=1)
    with pytest.raises(RateLimitError):
        for _ in range(1000):
            rate_limiter.record_request("client-1", per_second=1)
    rate_limiter.record_request("client-2", per_second=1)
