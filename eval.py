"""Evaluates a method: `python eval.py method=pyramidcoder`. See `--help`."""

from compvqa.cli import evaluate

if __name__ == "__main__":
    evaluate()
