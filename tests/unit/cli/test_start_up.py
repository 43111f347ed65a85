import subprocess
import sys

import pytest

from tests.support.in_process import InProcessServer


def test_the_command_line_starts_without_the_servers_libraries():
    script = "import sys, tellwhy_api.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "sqlalchemy", "fastapi", "numpy", "polars"} & set(loaded)


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("database_url", "sqlite:///tellwhy.db", "must start with postgresql://"),
        ("broker_url", "localhost:6379", "must start with redis://"),
        ("storage_url", "bucket", "must start with s3://"),
        ("public_url", "tellwhy.example.edu", "must start with https://"),
        ("cors_origins", "https://lms.example.edu", "must be a JSON list"),
    ],
)
def test_an_invalid_setting_is_reported_at_start_up(tmp_path, setting, value, cause):
    stderr = InProcessServer(tmp_path, **{setting: value}).run_cli("migrate", check=False).stderr
    assert stderr.startswith(f"Error: TELLWHY_{setting.upper()}")
    assert cause in stderr
