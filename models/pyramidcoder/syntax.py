"""Reads and builds syntax trees. Nothing here runs code."""

import ast
import warnings
from collections.abc import Iterator


def parse(code: str) -> ast.Module | None:
    """Returns the tree of a text, or None if it is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def call(function: str, *args: ast.expr) -> ast.Call:
    """Builds the tree of `function(*args)`."""
    return ast.Call(ast.Name(function, ast.Load()), list(args), [])


def expression(code: str) -> ast.expr:
    """Returns the tree of one expression."""
    return ast.parse(code, mode="eval").body


def callee(node: ast.AST | None) -> str:
    """Returns `f` for `f(...)`, and an empty name for anything else."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def is_main_guard(node: ast.AST) -> bool:
    """Whether a node is an `if` that compares `__name__`."""
    if not isinstance(node, ast.If) or not isinstance(node.test, ast.Compare):
        return False
    sides = [node.test.left, *node.test.comparators]
    return any(isinstance(side, ast.Name) and side.id == "__name__" for side in sides)


def names_read(node: ast.AST) -> Iterator[str]:
    """Yields the names that code reads, but not those in annotations, which Monty does not evaluate."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            yield node.id
        hints = getattr(node, "annotation", None), getattr(node, "returns", None)
        waiting += [child for child in ast.iter_child_nodes(node) if child not in hints]


def names_bound(tree: ast.AST) -> Iterator[str]:
    """Yields the names that code assigns, defines or imports, in any scope."""
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name) | ast.ClassDef(name):
                yield name
            case ast.alias(name, alias):
                yield alias or name.partition(".")[0]
