import pytest
from hypothesis import given
from hypothesis import strategies as st

from tellwhy.integrations.lti.dynamic_registration import is_under_issuer
from tellwhy.integrations.lti.schemas import is_secure_url


@pytest.mark.parametrize(
    ("url", "issuer", "expected"),
    [
        ("https://a.example/mod/lti/openid-configuration.php", "https://a.example", True),
        ("https://A.example/moodle/config?token=1", "https://a.example/moodle/", True),
        ("https://a.example/moodle2/config", "https://a.example/moodle", False),
        ("https://a.example/moodle/%2e%2e/other/config", "https://a.example/moodle", False),
        ("https://a.example:8443/config", "https://a.example", False),
        ("https://a.example@b.example/config", "https://a.example", False),
        ("https://a.example/config", "https://a.example?site=2", False),
        ("http://localhost/config", "https://localhost", False),
    ],
)
def test_the_configuration_must_be_under_its_issuer(url, issuer, expected):
    assert is_under_issuer(url, issuer) is expected


@given(st.text("abc019.-:@", min_size=1))
def test_a_longer_authority_is_not_under_the_issuer(suffix):
    assert not is_under_issuer(f"https://a.example{suffix}/config", "https://a.example")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://a.example", True),
        ("http://127.0.0.1:8000", True),
        ("http://[::1]/config", True),
        ("http://a.example", False),
        ("http://localhost.a.example", False),
        ("http://localhost@a.example", False),
        ("//a.example", False),
    ],
)
def test_plain_http_is_secure_only_on_loopback(url, expected):
    assert is_secure_url(url) is expected
