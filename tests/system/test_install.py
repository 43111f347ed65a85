import os
import re
import subprocess

from tests.support.stack import ROOT


def test_the_readme_command_installs_a_wheel_that_runs_the_demo(tmp_path):
    environment = os.environ | {
        "PATH": os.pathsep.join([str(ROOT / ".tools/uv/bin"), os.environ["PATH"]]),
        "XDG_CONFIG_HOME": str(tmp_path),
        "UV_TOOL_DIR": str(tmp_path / "tools"),
        "UV_TOOL_BIN_DIR": str(tmp_path / "bin"),
    }

    def run_command(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    (install_command,) = re.findall(
        r"(?m)^(uv tool install .*) \.$", (ROOT / "README.md").read_text()
    )
    run_command("uv", "build", "--wheel", "--out-dir", tmp_path, ROOT)
    run_command(*install_command.split(), *tmp_path.glob("tellwhy-*.whl"))
    output = run_command(tmp_path / "bin" / "tellwhy", "demo", "--exit")
    assert all(word in output for word in ("AUC 0.", "Why:", "simulated", "overcompliance"))
