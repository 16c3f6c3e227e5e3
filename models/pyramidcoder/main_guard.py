"""Finds the answer of a script that ends in `if __name__ == "__main__":` and never sets `answer`."""

import ast

from models.pyramidcoder.syntax import call, expression, is_main_guard, names_bound


def answer_from_guard(tree: ast.Module) -> None:
    """Makes `answer` the last value that is printed, or that the guard's last statement assigns or computes."""
    guards = [node for node in tree.body if isinstance(node, ast.If) and is_main_guard(node)]
    if not guards or _sets_answer(tree):
        return
    _show_last(guards[-1].body)
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("print"), [*_, last]) if not isinstance(last, ast.Starred):
                node.args[-1] = call("_show", _without_label(last))
    tree.body += ast.parse("if _shown: answer = _shown[0]").body


def _sets_answer(tree: ast.Module) -> bool:
    """Whether the script assigns `answer` at its top level, or declares it global."""
    for node in tree.body:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef) and "answer" in names_bound(node):
            return True
    return any("answer" in node.names for node in ast.walk(tree) if isinstance(node, ast.Global))


def _show_last(body: list[ast.stmt]) -> None:
    """Makes each branch of a block's last statement hand its value to `_show`."""
    last = body[-1]
    match last:
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            body.append(ast.Expr(call("_show", expression(name))))
        case ast.Expr(value):
            last.value = call("_show", value, ast.Constant(True))
        case ast.If():
            for branch in filter(None, (last.body, last.orelse)):
                _show_last(branch)
        case ast.Try():
            for branch in (last.orelse or last.body, *(handler.body for handler in last.handlers)):
                _show_last(branch)


def _without_label(printed: ast.expr) -> ast.expr:
    """Returns `value` for `f"Answer: {value}"`."""
    match printed:
        case ast.JoinedStr([ast.Constant(str(label)), ast.FormattedValue(value)]) if label.rstrip()[-1:] in ":=":
            return value
    return printed
