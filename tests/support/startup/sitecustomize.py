"""Raises the deprecation warnings that our code causes, in each process that a test starts.

`PYTHONWARNINGS` cannot match a package's submodules, so conftest.py puts this on `PYTHONPATH`.
"""

import warnings

MODULE_PATTERN = r"(tellwhy(_api|_worker)?|tests|benchmarks|scripts)(\.|$)"

for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
    warnings.filterwarnings("error", category=category, module=MODULE_PATTERN)
# FastAPI and Starlette derive their deprecation warnings from UserWarning.
warnings.filterwarnings("error", message=".*deprecated", module=MODULE_PATTERN)
