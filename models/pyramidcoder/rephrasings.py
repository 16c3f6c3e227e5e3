"""Checks a rephrasing against its question. A small LLM often asks something else."""

from vqa_core.language.wording import LEXICON, allowed_answers, phrases

_FILLER_TEXT = """a an the this that these those is are was were be been do does did has have had it its there you see
can could which what who whom how of to in on any some both either or and maybe kind type sort piece item called name
look looks appear appears seem seems think say would located photo picture image photograph scene shown visible"""
_FUNCTION_WORDS = frozenset(_FILLER_TEXT.split())


def _content(question: str) -> list[str]:
    """Returns the lemmas of a question's content words. A final preposition is one, as in "What is the vase on?"."""
    words = [phrase.text for phrase in phrases(question.replace("n't", " not"))]
    stranded = [word for word in words[-1:] if word in ("in", "on", "to")]
    return [LEXICON.lemma(LEXICON.spelling(word)) for word in words if word not in _FUNCTION_WORDS] + stranded


def is_faithful(rephrasing: str, question: str) -> bool:
    """Whether it allows the same answers and has the same content words. Around a relation, their order counts."""
    if set(allowed_answers(rephrasing)) != set(allowed_answers(question)) or not rephrasing.endswith("?"):
        return False
    has_relation = any(phrase.kind == "relation" and phrase.text != "of" for phrase in phrases(question))
    if has_relation:
        return _content(rephrasing) == _content(question)
    return sorted(_content(rephrasing)) == sorted(_content(question))
