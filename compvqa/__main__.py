"""`python -m compvqa results|compare|diagnose|table|refit|cache`."""

import sys
from importlib import import_module
from pathlib import Path

# Python looks in the working folder first, where a `models` of the user's own would hide ours.
if Path.cwd() != Path(__file__).parents[1]:
    sys.path[:] = [entry for entry in sys.path if entry != str(Path.cwd())]

import_module("compvqa.cli").main()
