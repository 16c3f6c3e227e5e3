"""Sorts programs into kinds, by what decides their answers. Each kind has its own weights."""

from vqa_core.executor.evidence import POSITIONS
from vqa_core.executor.matching import Matcher
from vqa_core.program import Program, Step

KINDS = ("spatial", "position", "existence", "count", "binding", "relation", "attribute", "name", "other")


def kind_of(program: Program, matcher: Matcher) -> str:
    """Returns the kind of a program, by what decides its answer."""
    last = program[-1]
    families = {step.family for step in program}
    is_comparison = last.family == "choose" and not last.has_argument
    is_global = any(step.argument == "scene" or ",same " in step.argument for step in program)
    if is_comparison or is_global or not families.isdisjoint({"same", "different", "common"}):
        return "other"
    if "count" in families:
        return "count"
    if last.family == "holds":
        return _kind_of_claim(program, matcher)
    asked = last.argument if last.family == "query" else last.qualifier
    if asked in POSITIONS or last.operation == "choose rel":
        return "position"
    if asked == "name":
        return "name"
    has_relation = any(step.qualifier == "rel" or step.family == "relate" for step in program)
    if asked == "rel" or (has_relation and not families.isdisjoint({"exist", "holds"})):
        return "relation"
    return "existence" if "exist" in families else "attribute"


def _kind_of_claim(program: Program, matcher: Matcher) -> str:
    """Returns the kind of a program that ends in `holds`.

    A claim is `spatial` if it places one particular thing from another, or in the picture.

    It is `binding` if it matters who has which: with several facts about one thing, or one about each of several.
    """
    *_, before, claim, _ = (Step(""), *program)
    relations = [step.relation for step in program if step.operation == "filter rel"]
    facts = sum(not matcher.is_spatial(relation) for relation in relations)
    is_of_several = any(step.family in ("all", "both") for step in program)
    if facts > 1 or (facts and is_of_several):
        return "binding"
    if claim.operation != "filter rel":
        return "spatial" if claim.qualifier in POSITIONS else "attribute"
    is_definite = before.family in ("the", "pick")
    return "spatial" if is_definite and matcher.is_spatial(claim.relation) else "relation"
