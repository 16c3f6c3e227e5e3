"""Turns everyday Python that Monty lacks into Python that it has. Nothing here runs code."""

import ast
import builtins
import re
import sys
from collections import Counter, defaultdict, deque
from importlib.resources import files

from models.pyramidcoder.main_guard import answer_from_guard
from models.pyramidcoder.syntax import call, callee, expression, names_bound, names_read, parse

_PRELUDE = files(__package__).joinpath("prelude.py").read_text(encoding="utf-8")
_TYPES = (str, int, float, list, tuple, set, frozenset, dict, Counter, defaultdict, deque, re.Pattern, re.Match)
_SPECIAL_METHODS = {
    "__getitem__": "lambda owner, key: owner[key]",
    "__contains__": "lambda owner, item: item in owner",
    "__len__": "lambda owner: _len(owner)",
}
_LISTS_IN_MONTY = ("enumerate", "reversed", "zip")


def _types_with(method: str) -> tuple[str, ...]:
    """Returns the names of the built-in types that have such a method."""
    if method.startswith("_") and method not in _SPECIAL_METHODS:
        return ()
    # Class methods, such as `dict.fromkeys`, are bound already.
    found = {kind.__name__: getattr(kind, method, None) for kind in _TYPES}
    return tuple(name for name, value in found.items() if callable(value) and not hasattr(value, "__self__"))


def _is_endless(node: ast.AST) -> bool:
    """Whether an expression uses one of the iterators of `itertools` that never end."""
    functions = (ast.unparse(inner.func) for inner in ast.walk(node) if isinstance(inner, ast.Call))
    return any(name.removeprefix("itertools.") in ("count", "cycle", "repeat") for name in functions)


def _lazy(element: ast.expr, loops: list[ast.comprehension]) -> ast.expr:
    """Builds a `_Generator` that gives what a generator expression would, one item at a time."""
    loop, *inner = loops
    values = _lazy(element, inner) if inner else ast.List([element], ast.Load())
    if_kept = ast.ListComp(values, [ast.comprehension(loop.target, expression("[_item]"), loop.ifs, 0)])
    step = ast.Lambda(ast.arguments([], [ast.arg("_item")], None, [], [], None, []), if_kept)
    return call("_Generator", loop.iter, step)


class _Gaps(ast.NodeTransformer):
    """Puts calls to the prelude in place of what Monty cannot run.

    `steps_unknown` says that the program calls `next` on a value whose origin is not plain to see.
    """

    def __init__(self, tree: ast.Module) -> None:
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self.bound = set(names_bound(tree))
        self.uses: dict[str, list[ast.AST]] = defaultdict(list)
        for node in self.parents:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self.uses[node.id].append(node)
        stepped = [node for node in self.parents if self._reader(node) == "next"]
        self.steps_unknown = any(not isinstance(node, ast.GeneratorExp) and callee(node) != "iter" for node in stepped)
        self.readers = {name: {self._reader(use) for use in uses} for name, uses in self.uses.items()}

    def _reader(self, node: ast.AST) -> str:
        """Returns what reads a node's value: `for`, the function whose first argument it is, or an empty name."""
        parent = self.parents[node]
        match parent:
            case ast.For() | ast.comprehension() if parent.iter is node:
                return "for"
            case ast.Call(ast.Name(name), [first, *_]) if first is node:
                return name
        return ""

    def _readers(self, node: ast.AST) -> set[str]:
        """Returns all that reads a value, at once or through the variable that it is assigned to."""
        match self.parents[node]:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                return self.readers.get(name, set())
        return {self._reader(node)}

    def _may_reach_next(self, node: ast.AST) -> bool:
        """Whether `next` may be called on a value, so that it must be an iterator and not Monty's list."""
        parent = self.parents[node]
        handed_on = isinstance(parent, ast.Return | ast.Lambda | ast.IfExp) or callee(parent) in self.bound
        return "next" in self._readers(node) or (handed_on and self.steps_unknown)

    def _may_pause(self, function: ast.expr) -> bool:
        """Whether calling it may lead to an API call."""
        match function:
            case ast.Name(name):
                return name in self.bound or not hasattr(builtins, name)
            case ast.Attribute(_, name):
                return name in self.bound or not _types_with(name)
            case ast.Lambda():
                calls = [node.func for node in ast.walk(function) if isinstance(node, ast.Call)]
                return any(isinstance(each, ast.Lambda) or self._may_pause(each) for each in calls)
        return not isinstance(function, ast.Constant)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """Moves API calls out of the built-ins that cannot pause, and makes iterators of what `next` reads."""
        self.generic_visit(node)
        name = callee(node)
        if any(each.arg == "key" and self._may_pause(each.value) for each in node.keywords):
            if name in ("sorted", "min", "max"):
                return ast.Call(expression("_keyed"), [node.func, *node.args], node.keywords)
            if isinstance(node.func, ast.Attribute) and node.func.attr == "sort" and not node.args:
                return ast.Call(expression("_sort"), [node.func.value], node.keywords)
        if name in ("map", "filter") and node.args and self._may_pause(node.args[0]):
            stays_lazy = self._readers(node) <= {"for", "next", "iter"} or self._reader(node) in ("any", "all")
            return node if stays_lazy or _is_endless(node) else call("_eager", node)
        if name in self.bound:
            return node
        if name in ("any", "all") and len(node.args) == 1 and callee(node.args[0]) in ("map", "filter"):
            return call(f"_{name}", *node.args)
        return call("_iter", node) if name in _LISTS_IN_MONTY and self._may_reach_next(node) else node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        """Makes an iterator of a generator expression that `next` may read. Monty would make a list."""
        self.generic_visit(node)
        if not self._may_reach_next(node):
            return node
        inside = set(ast.walk(node))
        assigned = [inner.target.id for inner in inside if isinstance(inner, ast.NamedExpr)]
        if not all(inside.issuperset(self.uses[name]) for name in assigned):
            return node  # either rewrite would leave a wrong value in the variable
        return _lazy(node.elt, node.generators) if self._readers(node) <= {"for", "next"} else call("_iter", node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        """Wraps a built-in method that is taken as a value or from its type. Monty can only call it on a value."""
        self.generic_visit(node)
        name = node.attr
        owner = node.value.id if isinstance(node.value, ast.Name) else ""
        if (owner, name) == ("operator", "itemgetter"):
            return expression("_itemgetter")
        types = _types_with(name)
        if not isinstance(node.ctx, ast.Load) or not types:
            return node
        is_called = getattr(self.parents[node], "func", None) is node
        is_from_type = owner in types and owner not in self.bound
        if is_called and not is_from_type and name not in _SPECIAL_METHODS:
            return node
        method = _SPECIAL_METHODS.get(name, f"lambda owner, *args, **kwargs: owner.{name}(*args, **kwargs)")
        return call("_method", node.value, ast.Constant(name), expression(repr(types)), expression(method))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        """Takes `itemgetter` from the prelude, since Monty has no `operator`."""
        getters = [each for each in node.names if (node.module, each.name) == ("operator", "itemgetter")]
        node.names = [each for each in node.names if each not in getters]
        defined = [ast.parse(f"{each.asname or each.name} = _itemgetter").body[0] for each in getters]
        return [node, *defined] if node.names else defined

    def visit_Delete(self, node: ast.Delete) -> ast.stmt | list[ast.stmt]:
        """Turns `del` of an item into a call, and drops `del` of a name. Monty has no such statement."""
        self.generic_visit(node)
        statements: list[ast.stmt] = [ast.Pass()]
        for target in node.targets:
            match target:
                case ast.Subscript(items, ast.Slice(lower, upper, step)):
                    bounds = (bound or ast.Constant(None) for bound in (lower, upper, step))
                    statements.append(ast.Expr(call("_delete", items, call("_slice", *bounds))))
                case ast.Subscript(items, key):
                    statements.append(ast.Expr(call("_delete", items, key)))
                case _ if not isinstance(target, ast.Name):
                    return node
        return statements


class _UnusedImports(ast.NodeTransformer):
    """Drops the imports that a program never uses, since Monty may lack their modules."""

    def __init__(self, tree: ast.Module) -> None:
        self.read = set(names_read(tree))

    def _is_used(self, module: str, alias: ast.alias) -> bool:
        if alias.name == "*" or self.read & {"eval", "exec"}:
            return module.partition(".")[0] in sys.stdlib_module_names
        return not self.read.isdisjoint(names_bound(alias))

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.stmt:
        node.names = [each for each in node.names if self._is_used(getattr(node, "module", None) or each.name, each)]
        return node if node.names else ast.Pass()

    visit_ImportFrom = visit_Import


def for_monty(code: str) -> str:
    """Returns the code as Monty can run it. Code that needs no change, or that is broken, is returned as it is."""
    tree = parse(code)
    if tree is None:
        return code
    try:
        before = ast.unparse(tree)
        names_before = set(names_read(tree))
        answer_from_guard(tree)
        _Gaps(tree).visit(tree)
        _UnusedImports(tree).visit(tree)
        after = ast.unparse(tree)
    except (RecursionError, ValueError):
        return code
    if after == before:
        return code
    needs_prelude = not names_before.issuperset(names_read(tree))
    return f"{_PRELUDE}\n{after}" if needs_prelude else after
