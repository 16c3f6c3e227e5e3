"""Finds the program in an LLM's reply. Nothing here runs code."""

import ast
import re
import warnings
from textwrap import dedent

_FENCE = re.compile(r"^[ \t]*```[\w+-]*[ \t]*$", re.MULTILINE)
_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.FunctionDef, ast.Return, ast.Call)


def _parse(code: str) -> ast.Module | None:
    """The tree of a text that is Python, and does more than name a value."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return tree if any(isinstance(node, _STATEMENTS) for node in ast.walk(tree)) else None


def _amid_prose(text: str) -> str | None:
    """The text without the sentences before and after its code. A broken line of code is not taken for one."""
    lines = text.strip("\n").splitlines()
    is_code = [bool(re.search(r"=|\w\(|^\s*(def|return|if|for|while|else|#)\b|^\s+\S", line)) for line in lines]
    if not any(is_code):
        return None
    first, last = is_code.index(True), len(lines) - is_code[::-1].index(True)
    cuts = (dedent("\n".join(lines[start:end])) for start, end in ((0, len(lines)), (first, last)))
    return next((code for code in cuts if _parse(code)), None)


def extract_program(reply: str) -> str:
    """A program that sets `answer`, from a bare body, a whole function, or either amid prose or in fences.

    A reply with no program in it is returned as it is, for the sandbox to say what is wrong.
    """
    pieces = _FENCE.split(re.sub(r"(?<=\S)[ \t]*```", "\n```", reply))
    # A completion model may close a fence that it never opened.
    blocks = [code for piece in pieces[1::2] if (code := _amid_prose(piece))] or [_amid_prose(pieces[0]) or ""]
    setting = [index for index, block in enumerate(blocks) if re.search(r"^answer\b", block, re.MULTILINE)]
    code = "\n".join(blocks[: setting[0] + 1] if setting else blocks[:1]).strip()
    return _setting_answer(code, tree) if (tree := _parse(code)) else reply.strip()


def _setting_answer(code: str, tree: ast.Module) -> str:
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    outside = [inner for node in tree.body if node not in functions for inner in ast.walk(node)]
    if any(isinstance(node, ast.Return) for node in outside):
        body = "\n".join(f"    {line}" for line in code.splitlines())
        return f"def solve():\n{body}\nanswer = solve()"
    if any(isinstance(node, ast.Name) and node.id == "answer" and isinstance(node.ctx, ast.Store) for node in outside):
        return code
    last = tree.body[-1]
    if isinstance(last, ast.FunctionDef):
        names = [argument.arg for argument in last.args.args[: len(last.args.args) - len(last.args.defaults)]]
        passed = ("images" if name in ("images", "imgs") else "question" if "qu" in name else "img" for name in names)
        return f"{code}\nanswer = {last.name}({', '.join(passed)})"
    if isinstance(last, ast.Assign) and isinstance(last.targets[0], ast.Name):
        return f"{code}\nanswer = {last.targets[0].id}"
    if isinstance(last, ast.Expr):
        value = last.value
        if isinstance(value, ast.Call) and ast.unparse(value.func) == "print" and value.args:
            value = value.args[-1]
        return "\n".join([*map(ast.unparse, tree.body[:-1]), f"answer = {ast.unparse(value)}"])
    return code
