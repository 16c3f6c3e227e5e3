"""Whether a program is true to its question. A parser gives a well-typed program for any text, so it cannot tell."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path

from vqa_core.language.english import LEXICON, TABLES, Form, listed_verbs
from vqa_core.language.grammar import Type, is_well_typed, signature_of
from vqa_core.language.meaning import Thing
from vqa_core.language.parsing import NO_OPERATIONS, plausible_programs, without_operations
from vqa_core.language.roles import asked_name, relation_in, wrong_role
from vqa_core.language.word_classes import can_be_attribute, can_be_name, can_be_relation, is_listed_name
from vqa_core.language.wording import is_closed, is_statement, named_options
from vqa_core.program import Program, Step

MIN_KINDS = 3
"""With fewer members in the lexicon, "What kind of dog is it?" could only get the answer "dog"."""

_WORDS = tomllib.loads(Path(__file__).with_name("coverage.toml").read_text(encoding="utf-8"))
_CASUAL = TABLES["casual"] | {"pic": "photo"}
_NUMBERS = TABLES["number"] | {"single": "1", "multiple": "2", "several": "2", "dozen": "12"}
_PHOTO = "(image|picture|photo|photograph|scene|shot)"
_REQUEST = re.compile(
    r"^((hey|hi|hello|ok|okay|so|and|well|quick question|just curious|excuse me|sorry) )+"
    r"|\b(can|could|would|will) you (please )?"
    r"(tell me|tell|say|check|let me know|figure out|work out|see(?= (if|wh|how)))"
    r"|^(please )?(do you know|tell me|i wonder|i (want|need|would like|'d like) to know|any idea|let me know|check)\b"
    r"|\b(do you think|is it true)( that)?\b|\b(please|right now)\b|(?<=\w) can you see\b"
)
_TAG = re.compile(r"(, *(right|correct|(is|are|does|do)n'?t (it|there|they|he|she))| or not)\W*$")
_ABOUT_PHOTO = re.compile(
    r"\b((in|of)( the| this)?|^(looking at|from|based on) (the|this)|this an?(?= \w+ of)"
    r"|(?P<verb>does|is|was) (the|this)(?= \w+ (show|contain|have|include|taken|free|without|in$|indoors|outdoors)))"
    rf" {_PHOTO}\b(?! frame)"
)
_YES_NO = re.compile(r"(is|are|was|were|do|does|did|has|have|can|could|any|there|if|whether)\b")
_OPEN = re.compile(r"(?<!\w )(who|which)\b|\b(what|where|how|whom|who$)\b|\b(on|in|of|has|have|is|are) which\b")
_COUNTING = re.compile(r"\bhow many\b|^(count|(what is )?(the )?(total )?(number|count) of)\b")
_NEGATIONS = re.compile(r"\b(not|n't|no|none|nobody|nothing|never|neither|without|missing|absent|free of)\b")
_EVERY = re.compile(r"\b(all|every|each|everyone|everybody|both(?!.* and ))\b")
_OF_SCENES = (*LEXICON.listed("attributes", "weather"), *LEXICON.listed("attributes", "location"))


@cache
def _stem(word: str) -> str:
    verb = listed_verbs().get(word)
    word = _NUMBERS.get(word) or (verb.base if verb else LEXICON.singular(word))
    word = re.sub(r"(?<=..)(ing|ie|e)$", "", word).removesuffix("y")
    return re.sub(r"(.)\1$", r"\1", word) if word.isalpha() else word


@cache
def _stems(text: str) -> frozenset[str]:
    return frozenset(map(_stem, text.split()))


@cache
def _stood_for(word: str) -> str:
    """The words of a question that a word of a program may stand for."""
    superlatives = [phrase for phrase, head in TABLES["superlative"].items() if head == word and " " not in phrase]
    return " ".join([_WORDS["stands_for"].get(word, ""), *superlatives])


@cache
def _respellings() -> re.Pattern[str]:
    """Names are among them, so that the `mouse` of `mouse pad` stays."""
    spelt = [word for words in LEXICON.entries["spellings"].values() for word in words]
    compounds = [form for name in LEXICON.names if " " in name for form in (name, LEXICON.plural(name))]
    return re.compile(rf"(?<![\w-])({'|'.join(sorted([*spelt, *compounds], key=len, reverse=True))})(?![\w-])")


@cache
def _listed(section: str) -> frozenset[str]:
    return frozenset(word for words in LEXICON.entries[section].values() for word in words)


@cache
def _has_kinds(name: str) -> bool:
    names = LEXICON.entries_with("synonyms", LEXICON.lemma(name))
    return sum(not names.isdisjoint(LEXICON.categories(member)) for member in LEXICON.names) >= MIN_KINDS


def _plain(question: str) -> str:
    """In lower case and GQA's spelling, without punctuation, courtesies and mentions of the photo."""
    text = _TAG.sub("", question.lower().replace("\u2019", "'"))
    text = re.sub(r"\b(what|who|where|how|there|that|it)'?s\b(?<!its)", r"\1 is", text)
    text = re.sub(r"\b(is|are|does|do|was|ca)n'?t\b", r"\1 n't", text).replace("ca n't", "can n't")
    text = " ".join(_CASUAL.get(word, word) for word in re.findall(r"n't|o'clock|'[sd]\b|\w+(?:-\w+)*", text))
    text = " ".join(_ABOUT_PHOTO.sub(lambda found: found["verb"] or "", _REQUEST.sub("", text).strip()).split())
    return _respellings().sub(lambda found: LEXICON.spelling(found[0]), text)


def _in_the_words_of(phrase: str, text: str) -> str:
    """Where the question has a synonym of a program's phrase, or spaces it differently, the phrase takes its place."""
    if phrase in text:
        return text
    heads = LEXICON.entries_with("synonyms", phrase)
    synonyms = sorted({word for head in heads for word in (head, *LEXICON.listed("synonyms", head))} - {phrase})
    spaced = " ?".join(map(re.escape, phrase.replace(" ", "")))
    return re.sub(rf"\b({'|'.join([spaced, *map(re.escape, synonyms)])})\b", lambda _: phrase, text)


class _Reading:
    """A question beside its program. Each check returns what is wrong, or None."""

    def __init__(self, question: str, program: Program) -> None:
        self.question = question
        self.text = _plain(question)
        self.program = program
        self.last = program[-1]
        self.families = {step.family for step in program}
        self.names, self.relations, self.values = arguments_of(program)
        for phrase in (*self.names, *self.relations, *self.values):
            self.text = _in_the_words_of(phrase, self.text)
        self.said = _stems(self.text)

    def _says(self, word: str) -> bool:
        if word == "wearing" and not any(Thing(name).is_worn or name in ("bag", "backpack") for name in self.names):
            return not self.said.isdisjoint(_stems(word))  # "Her umbrella" is not worn.
        is_implied = word in _WORDS["implied_by"] and re.search(_WORDS["implied_by"][word], self.text)
        return bool(is_implied) or not self.said.isdisjoint(_stems(f"{word} {_stood_for(word)}"))

    @cached_property
    def _covered(self) -> frozenset[str]:
        text = " ".join(f"{step.operation} {step.argument}" for step in self.program).lower()
        words = re.findall(r"[\w-]+", text)
        if _is_passive(self.text):
            words.append("by")
        return _stems(" ".join([_WORDS["function"], _WORDS["frame"]])) | {
            _stem(each) for word in words for each in (word, *_stood_for(word).split())
        }

    def wrong_kind(self) -> str | None:
        output = signature_of(self.last).output
        if is_closed(self.question):
            return None if output is Type.TRUTH else "the question asks for yes or no, and the program gives neither"
        if re.search(r"\bhow many (different|kinds|types|sorts|colors)\b", self.text):
            return "the program cannot count kinds"
        if _COUNTING.search(self.text):
            return None if output is Type.NUMBER else "the question asks for a number, and the program gives none"
        if output is Type.NUMBER:
            return "the program counts, and the question does not ask how many"
        if output is Type.TRUTH and named_options(self.question):
            return "the question offers a choice, and the program answers yes or no"
        starts_closed = _YES_NO.match(self.text)
        if output is Type.TRUTH and not starts_closed and _OPEN.search(self.text):
            return "the program answers yes or no, and the question is open"
        if output is Type.TEXT and starts_closed and self.last.family != "choose":
            return "the question asks for yes or no, and the program gives neither"
        if self.last.family == "query" and self.last.argument != "name":
            return self._wrong_query(self.last.argument.lower())
        return None

    def unnameable(self) -> str | None:
        if self.last != Step("query", "name"):
            return None
        name = asked_name(self.program)
        is_nameable = name in ("_", "this", "object", "thing") or _has_kinds(name)
        return None if is_nameable else f"the lexicon knows no kinds of '{name}'"

    def _wrong_query(self, kind: str) -> str | None:
        if kind in ("hposition", "vposition"):
            is_asked = bool(re.search(r"\b(what|which) side\b|^in (what|which) part\b|\bpart .* in$", self.text))
        else:
            is_asked = self._says(kind) and (kind in ("place", "room") or kind in LEXICON.entries["attributes"])
        return None if is_asked else f"the program asks for '{kind}', and the question does not"

    def invented(self) -> str | None:
        picks = [step.argument for step in self.program if step.family == "pick"]
        quantifiers = sorted(self.families & {"all", "both"})
        for phrase in (*self.names, *self.values, *self.relations, *picks, *quantifiers):
            words = [word for word in phrase.split() if word not in ("_", "scene", "to", "the", "of")]
            if not all(map(self._says, words)) and not self._is_category_of_options(phrase):
                return f"the program has '{phrase}', which the question does not"
        return None

    def _is_category_of_options(self, phrase: str) -> bool:
        """As `animal` is in "What is he riding, a horse or a cow?"."""
        return self.last.operation == "choose name" and any(phrase in LEXICON.categories(v) for v in self.values)

    def _is_a_thing(self, name: str) -> bool:
        if name in ("_", "this", "scene", "place", "he", "she", "they"):
            return True
        written = re.escape(name)
        is_cut_short = re.search(rf"\ban? {written}s$", self.text)  # The "circu" of "a circus"
        is_an_adjective = not is_listed_name(name) and re.search(rf"\b{written} (item|thing|object)s?\b", self.text)
        is_used_twice = name in self.values and self.text.count(name) < 2
        return can_be_name(name) and not (is_cut_short or is_an_adjective or is_used_twice)

    def misread(self) -> str | None:
        """A parser copies what it does not understand into a name or a value."""
        for name in self.names:
            if not self._is_a_thing(name):
                return f"the program takes '{name}' for a thing"
        for step in self.program:
            fault = _wrong_value(step)
            if fault:
                return fault
        for relation in self.relations:
            if not can_be_relation(relation):
                return f"the program takes '{relation}' for a relation"
        for cue in _WORDS["inexpressible"]:
            phrase = re.search(cue, self.text)
            if phrase and not any(phrase[0] in name for name in self.names):
                return f"the program cannot express '{phrase[0]}'"
        return None

    def untestable(self) -> str | None:
        for value in self.values:
            if self.names == ["scene"] and self.last.qualifier not in ("place", "room") and value not in _OF_SCENES:
                return f"the program cannot tell whether a scene is '{value}'"
            if (value.endswith("est") and value not in LEXICON.names) or value in LEXICON.entries["comparatives"]:
                return f"the program cannot rank by '{value}'"
        return None

    def wrong_negation(self) -> str | None:
        text = re.sub(r"^(\w+) n't\b|\bno (more|fewer|less) than\b", "", self.text)  # "Isn't it red?" asks "Is it red?"
        said = len(_NEGATIONS.findall(text))
        negated = [step for step in self.program if _is_negated(step) or step.family == "not"]
        if _EVERY.search(text) and self.last.family == "not" and len(negated) > 1:
            said += 2  # All are red when none is not red.
        if said > len(negated):
            return "the program drops a negation"
        if len(set(negated)) > said:
            return "the program has a negation, which the question does not"
        if any(self._is_misplaced(step, text) for step in negated):
            return "the program negates the wrong part of the question"
        return None

    def _is_misplaced(self, negation: Step, text: str) -> bool:
        if negation.operation == "filter rel":
            relation = relation_in(negation).split()[0]
            return not re.search(rf"\b(without|no)\b|\b(not|n't)( [\w-]+){{0,2}} {re.escape(_stem(relation))}", text)
        if negation.is_negated:
            is_relation = negation.value in _listed("relations") - _listed("attributes")
            adjacent = rf"\b(not|n't|non)( [\w-]+){{0,2}} {re.escape(negation.value)}\b|\b(all|both)\b"
            return is_relation or not re.search(adjacent, text)
        # "Is there a man without a hat?" does not ask whether there is no man with one.
        inner = re.search(r"\b(there|see|show) (?!is|are).+ (not|n't|without|with no) ", text)
        return bool(inner) and not any(map(_is_negated, self.program))

    def wrong_logic(self) -> str | None:
        text = re.sub(r"\bor (more|fewer|less)\b", "", self.text)
        if re.search(r"\bn?or\b", text) and self.families.isdisjoint(("or", "choose")):
            return "the program leaves out 'or'"
        if self.last.family == "choose" and " or " not in text:
            return "the program chooses, and the question offers no choice"
        if self.last.family == "choose" and re.search(r"(^|,)([^,|]+)\|\2($|,)", self.last.argument):
            return "the program offers the same answer twice"
        if "or" in self.families and not re.search(r"\bn?or\b", text):
            return "the program has 'or', which the question does not"
        every = _EVERY.search(text)
        if every and self.families.isdisjoint(("all", "both", "not", "same", "different", "count", "common", "and")):
            return f"the program leaves out '{every[0]}'"
        if "between" in self.relations and " and " in text:
            return "the program cannot place a thing between two others"
        bound = next(name for name, cue in _WORDS["bounds"].items() if re.search(rf"\b({cue})\b", self.text))
        if self.last.family == "compare" and self.last.qualifier != bound:
            return f"the program has '{self.last.qualifier}', which the question does not"
        return None

    def left_out(self) -> str | None:
        text = re.sub(r"(?<=holding) in (his|her|their) hands?|\b(turned|switched) (?=on|off)|\bgot\b", "", self.text)
        words = [word for word in text.split() if _stem(word) not in self._covered]
        return f"the program leaves out '{words[0]}'" if words else None


def _wrong_value(step: Step) -> str | None:
    """What a step tests for must be a word of the right class."""
    if step.family in ("same", "different") and step.has_argument:
        is_type = step.argument == "type" or step.argument in LEXICON.entries["attributes"]
        return None if is_type else f"the program cannot compare by '{step.argument}'"
    if step.family not in ("filter", "verify", "choose") or not step.has_argument or step.qualifier.endswith("rel"):
        return None
    for value in step.value.split("|"):
        if step.qualifier in ("place", "room"):
            if LEXICON.lemma(value) not in LEXICON.names:
                return f"the program takes '{value}' for a place"
        elif step.qualifier in ("name", "type"):
            if not can_be_name(value):
                return f"the program takes '{value}' for a thing"
        elif step.qualifier.endswith("position"):
            if value not in ("left", "right", "top", "bottom", "middle"):
                return f"the program takes '{value}' for a side of the photo"
        elif not can_be_attribute(value):
            return f"the program takes '{value}' for an attribute"
    return None


def _is_passive(text: str) -> bool:
    verbs = [listed_verbs().get(word) for word in re.findall(r"(\w+) by\b", text)]
    return any(verb and Form.PAST in verb.forms for verb in verbs)


def _is_negated(step: Step) -> bool:
    return step.argument.startswith("not(")


def arguments_of(program: Program) -> tuple[list[str], list[str], list[str]]:
    """The names, the relations and the values that a program mentions."""
    names, relations, values = [], [], []
    for step in program:
        if step.operation == "filter rel":
            relations.append(relation_in(step))
        elif step.family in ("select", "relate") or step.qualifier == "rel":
            name, *relation = step.argument.split(",")
            names.append(name)
            relations += relation[0].split("|") if relation else []
        elif step.family in ("filter", "verify", "choose", "compare") and step.has_argument:
            values += step.value.split("|")
    return names, relations, values


def _without_own_words(question: str, program: Program, operations: Mapping[str, str]) -> str:
    """The question without the words that call the user's operations in a program."""
    used = {step.operation for step in program}
    for phrase in sorted(operations, key=len, reverse=True):
        if operations[phrase] in used:
            question = re.sub(rf"\b{re.escape(phrase)}\b ?", "", question, flags=re.IGNORECASE)
    return question


def _wrong_operations(question: str, program: Program, operations: Mapping[str, str]) -> str | None:
    called = {
        name: phrase
        for phrase, name in operations.items()
        if re.search(rf"\b{re.escape(phrase)}\b", question, flags=re.IGNORECASE)
    }
    used = {step.operation for step in program}.intersection(operations.values())
    if used - called.keys():
        return f"the program has '{min(used - called.keys())}', which the question does not"
    if called.keys() - used:
        name = min(called.keys() - used)
        return f"the program does not use the operation '{name}' for '{called[name]}'"
    return None


def _wrong_roles(program: Program, readings: list[Program]) -> str | None:
    """Where the grammar reads a text in several ways, a program needs to agree with one."""
    faults = [wrong_role(program, reading) for reading in readings]
    return faults[0] if faults and all(faults) else None


def beyond_programs(question: str) -> str | None:
    """Why no program can answer a question, where its wording shows that."""
    if re.search(r'["\u201c].+["\u201d] \w', question):
        return "the question needs reading"
    text = _plain(question)
    for reason, cues in _WORDS["beyond_programs"].items():
        if any(re.search(cue, text) for cue in cues):
            return reason
    return None


def why_not(question: str, program: Program, operations: Mapping[str, str] = NO_OPERATIONS) -> str | None:
    """None when the program is true to the question or statement, or else a sentence for the trace.

    `operations` maps an adjective-like word or phrase to the name of a user's operation from objects to objects.
    """
    if not program:
        return "the parser found no program"
    built_in = without_operations(program, operations)
    if program[0] not in built_in or not is_well_typed(built_in):
        return "the program is not well typed"
    reading = _Reading(_without_own_words(question, program, operations), built_in)
    plausible = plausible_programs(question, operations)
    if program in plausible:
        # The grammar has accounted for every word. What is left is whether any program can answer.
        return None if is_statement(question) else beyond_programs(question) or reading.unnameable()
    return (
        beyond_programs(question)
        or _wrong_operations(question, program, operations)
        or reading.wrong_kind()
        or reading.unnameable()
        or reading.invented()
        or reading.wrong_negation()
        or reading.wrong_logic()
        or reading.left_out()
        or reading.untestable()
        or reading.misread()
        or _wrong_roles(built_in, [without_operations(each, operations) for each in plausible])
    )
