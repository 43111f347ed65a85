"""Run every `python` code block of the documentation."""

import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
CODE_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
EXAMPLES = {
    f"{path.relative_to(ROOT).as_posix()}-{index}": code
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    for index, code in enumerate(CODE_BLOCK.findall(path.read_text(encoding="utf-8")))
}


def build_namespace():
    """Return the training data that an example may use without defining it."""
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 3))
    y = (x[:, 0] + random.normal(size=len(x)) > 0).astype(int)
    return {"x": x, "y": y, "in_group": random.random(len(x)) < 0.5}


def test_known_examples_are_collected():
    assert {"docs/features.md-0", "docs/fairness.md-0"} <= EXAMPLES.keys()


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_runs(name):
    exec(compile(EXAMPLES[name], name, "exec"), build_namespace())
