import subprocess
import sys

import pytest

DEPRECATED_CALL = "import datetime; datetime.datetime.utcnow()"


def test_a_deprecated_call_fails_in_the_test_process():
    with pytest.raises(DeprecationWarning):
        exec(DEPRECATED_CALL, {"__name__": "tellwhy.module"})


@pytest.mark.parametrize(("module", "exit_code"), [("tellwhy_api.module", 1), ("library", 0)])
def test_a_deprecated_call_in_our_modules_fails_in_a_child_process(module, exit_code):
    script = f"exec({DEPRECATED_CALL!r}, {{'__name__': {module!r}}})"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert process.returncode == exit_code
