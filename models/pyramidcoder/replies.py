"""Finds the program in an LLM's reply. Nothing here runs code."""

import ast
import re
from textwrap import dedent

from models.pyramidcoder.syntax import is_main_guard, names_bound, names_read, parse

_FENCE = re.compile(r"^[ \t]*```[\w+-]*[ \t]*$", re.MULTILINE)
_CODE = re.compile(
    r"=|\w\(|^\s*(def|return|if|for|while|else|#)\b|^\s+\S"
    r"|^(import [\w.]+( as \w+)?(, *[\w.]+)*$|from [\w.]+ import |try:$)"
)
_ENTRY_NAME = re.compile(r"(^|_)(solve|solution|main|answer|execute)(_|\d|$)")
_INPUT_NAME = re.compile(r"im(g|age)s?|photo|question|query")
_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.FunctionDef, ast.Return, ast.Call)


def _parse(code: str) -> ast.Module | None:
    """The tree of a text that is Python, and does more than name a value."""
    tree = parse(code)
    return tree if tree and any(isinstance(node, _STATEMENTS) for node in ast.walk(tree)) else None


def _amid_prose(text: str) -> str | None:
    """The text without the sentences before and after its code. A broken line of code is not taken for one."""
    lines = text.strip("\n").splitlines()
    is_code = [bool(_CODE.search(line)) for line in lines]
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
    if _returns(tree):
        body = "\n".join(f"    {line}" for line in code.splitlines())
        return f"def solve():\n{body}\nanswer = solve()"
    if any(isinstance(node, ast.Name) and node.id == "answer" and isinstance(node.ctx, ast.Store) for node in outside):
        return code
    last = next(node for node in reversed(tree.body) if not _is_idle(node))
    if isinstance(last, ast.FunctionDef):
        if any(is_main_guard(node) and not _is_idle(node) for node in tree.body):
            return code
        names = _required(entry := _entry_point(functions))
        passed = ("images" if name in ("images", "imgs") else "question" if "qu" in name else "img" for name in names)
        return f"{code}\nanswer = {entry.name}({', '.join(passed)})"
    if isinstance(last, ast.Assign) and isinstance(last.targets[0], ast.Name):
        return f"{code}\nanswer = {last.targets[0].id}"
    if isinstance(last, ast.Expr):
        value = last.value
        if isinstance(value, ast.Call) and ast.unparse(value.func) == "print" and value.args:
            value = value.args[-1]
        return "\n".join(f"answer = {ast.unparse(value)}" if node is last else ast.unparse(node) for node in tree.body)
    return code


def _returns(tree: ast.Module) -> bool:
    """Whether a `return` stands outside every function."""
    nodes = list(ast.walk(tree))
    inside = {inner for node in nodes if isinstance(node, ast.FunctionDef) for inner in ast.walk(node)}
    return any(isinstance(node, ast.Return) and node not in inside for node in nodes)


def _is_idle(node: ast.stmt) -> bool:
    """An import, or a main guard that does nothing."""
    if is_main_guard(node):
        return not any(isinstance(inner, _STATEMENTS) for inner in ast.walk(node))
    return isinstance(node, ast.Import | ast.ImportFrom)


def _required(function: ast.FunctionDef) -> list[str]:
    parameters = function.args.args
    return [parameter.arg for parameter in parameters[: len(parameters) - len(function.args.defaults)]]


def _entry_point(functions: list[ast.FunctionDef]) -> ast.FunctionDef:
    """One that no other uses. Of several, one that takes only inputs, is named like one, uses others, or is last."""
    names = {function.name for function in functions}
    uses = {function: (names & set(names_read(function))) - set(names_bound(function)) for function in functions}
    used = set().union(*uses.values())

    def rank(function: ast.FunctionDef) -> tuple[bool, ...]:
        takes_inputs = all(_INPUT_NAME.search(name) for name in _required(function))
        return function.name not in used, takes_inputs, bool(_ENTRY_NAME.search(function.name)), bool(uses[function])

    return max(reversed(functions), key=rank)
