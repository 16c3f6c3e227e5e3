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
    """Returns the tree of a text that is Python and does more than name a value, and else None."""
    tree = parse(code)
    return tree if tree and any(isinstance(node, _STATEMENTS) for node in ast.walk(tree)) else None


def _amid_prose(text: str) -> str | None:
    """Returns the code without the sentences around it, or None. A broken line of code is not taken for a sentence."""
    lines = text.strip("\n").splitlines()
    is_code = [bool(_CODE.search(line)) for line in lines]
    if not any(is_code):
        return None
    first = is_code.index(True)
    end = len(lines) - is_code[::-1].index(True)
    for kept in (lines, lines[first:end]):
        code = dedent("\n".join(kept))
        if _parse(code):
            return code
    return None


def extract_program(reply: str) -> str:
    """Returns a program that sets `answer`, from a bare body or a whole function, also amid prose or in fences.

    A reply with no program in it is returned as it is, for the sandbox to say what is wrong.
    """
    blocks = _code_blocks(reply)
    setting = [index for index, block in enumerate(blocks) if re.search(r"^answer\b", block, re.MULTILINE)]
    last = setting[0] if setting else 0
    code = "\n".join(blocks[: last + 1]).strip()
    tree = _parse(code)
    return _setting_answer(code, tree) if tree else reply.strip()


def _code_blocks(reply: str) -> list[str]:
    """Returns the code in each pair of fences, or else that before the first fence.

    A completion model may close a fence that it never opened.
    """
    pieces = _FENCE.split(re.sub(r"(?<=\S)[ \t]*```", "\n```", reply))
    fenced = [code for code in map(_amid_prose, pieces[1::2]) if code]
    return fenced or [_amid_prose(pieces[0]) or ""]


def _setting_answer(code: str, tree: ast.Module) -> str:
    """Returns the code, changed if need be so that its result ends up in `answer`."""
    if _returns(tree):
        body = "\n".join(f"    {line}" for line in code.splitlines())
        return f"def solve():\n{body}\nanswer = solve()"
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    outside = [inner for node in tree.body if node not in functions for inner in ast.walk(node)]
    if any(isinstance(node, ast.Name) and node.id == "answer" and isinstance(node.ctx, ast.Store) for node in outside):
        return code

    has_main = any(is_main_guard(node) and not _is_idle(node) for node in tree.body)
    last = next(node for node in reversed(tree.body) if not _is_idle(node))
    match last:
        case ast.FunctionDef() if not has_main:
            entry = _entry_point(functions)
            arguments = ", ".join(map(_input_for, _required(entry)))
            return f"{code}\nanswer = {entry.name}({arguments})"
        case ast.Assign([ast.Name(name), *_]):
            return f"{code}\nanswer = {name}"
        case ast.Expr(ast.Call(ast.Name("print"), [*_, value]) | value):
            result = f"answer = {ast.unparse(value)}"
            return "\n".join(result if node is last else ast.unparse(node) for node in tree.body)
    return code


def _input_for(parameter: str) -> str:
    """Returns the input that a parameter of this name is meant to get."""
    if parameter in ("images", "imgs"):
        return "images"
    return "question" if "qu" in parameter else "img"


def _returns(tree: ast.Module) -> bool:
    """Whether a `return` stands outside every function."""
    nodes = list(ast.walk(tree))
    inside = {inner for node in nodes if isinstance(node, ast.FunctionDef) for inner in ast.walk(node)}
    return any(isinstance(node, ast.Return) and node not in inside for node in nodes)


def _is_idle(node: ast.stmt) -> bool:
    """Whether a statement is an import, or a main guard that does nothing."""
    if is_main_guard(node):
        return not any(isinstance(inner, _STATEMENTS) for inner in ast.walk(node))
    return isinstance(node, ast.Import | ast.ImportFrom)


def _required(function: ast.FunctionDef) -> list[str]:
    """Returns the names of the parameters that have no default."""
    parameters = function.args.args
    return [parameter.arg for parameter in parameters[: len(parameters) - len(function.args.defaults)]]


def _entry_point(functions: list[ast.FunctionDef]) -> ast.FunctionDef:
    """Returns the function to call: one that no other uses.

    Of several, it prefers one that takes only inputs, then one with a name such as `solve`, then one that uses others,
    and then the last.
    """
    names = {function.name for function in functions}
    uses = {function: (names & set(names_read(function))) - set(names_bound(function)) for function in functions}
    used = set().union(*uses.values())

    def rank(function: ast.FunctionDef) -> tuple[bool, ...]:
        takes_inputs = all(_INPUT_NAME.search(name) for name in _required(function))
        return function.name not in used, takes_inputs, bool(_ENTRY_NAME.search(function.name)), bool(uses[function])

    return max(reversed(functions), key=rank)
