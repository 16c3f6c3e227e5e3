"""Turns the rows of a user's tables into Questions."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import ascii_lowercase

from msgspec.structs import replace

from datamodules.custom.answers import Labelled, gold_answers, listed, listed_choices, meaning
from datamodules.custom.conversations import exchanges
from datamodules.custom.splits import split_name
from datamodules.storage.prepared import NotedQuestions
from vqa_core.errors import InputError
from vqa_core.io.cells import Row, cell_structure, cell_text
from vqa_core.io.columns import NO_COLUMN, Fields, plain_name
from vqa_core.io.embedded import is_embedded
from vqa_core.io.tables import UserTable, id_column, read_table
from vqa_core.language.instructions import Asked, parse_prompt
from vqa_core.language.short_answers import YES_NO
from vqa_core.limits import CHOICES, FILE_NAME_BYTES, PROMPT_CHARACTERS, check_question, require_within
from vqa_core.metrics.custom import POPE, among_choices
from vqa_core.program import parse_program
from vqa_core.question import BETWEEN_PHOTOS, Question

_POPES_FORM = re.compile(r"Is there an? .+\?")
_TALLYQA_KINDS = {"true": "simple", "1": "simple", "false": "complex", "0": "complex"}


def question_fields(named: Mapping[str, object] | None = None) -> Fields:
    """Returns the fields of a table of questions. `named` has the columns that the user named."""
    return Fields("questions", [("question", "image")], "data.columns", named)


class _QuestionTable:
    """One file, with the column that was taken for each field. Its photos' paths are made to start from `root`.

    `ids` is the column of ids, which is chosen for all shards together.
    """

    def __init__(self, table: UserTable, root: Path, ids: str | None) -> None:
        self.table = table
        self.root = root
        asked = table.fields.columns("question", table.names)[0]
        self.is_chat = bool(exchanges(table.rows[0].cells.get(asked)))
        self.lettered = _lettered_columns(table)
        self.columns = self._choose_columns(ids)
        self.without_photo = 0
        self.has_shortened = False
        self._photos_by_id = self._embedded_photos_by_id()

    def _choose_columns(self, ids: str | None) -> dict[str, str]:
        """Returns the column of each field that the table has."""
        table = self.table
        chosen = {field: table.column(field) for field in table.fields.ranks if field not in ("answer", "id")}
        chosen["id"] = ids
        if not self.is_chat or "answer" in table.fields.named:
            chosen["answer"] = table.column("answer", meaning)
        if self.is_chat and ids and len(set(table.texts(ids))) < len(table.rows):
            chosen["id"] = None  # LLaVA's ids are often those of the photos
        in_order = [(field, chosen.get(field)) for field in table.fields.ranks]
        return {field: column for field, column in in_order if column}

    def _embedded_photos_by_id(self) -> dict[str, str]:
        """Returns the name of each row's embedded photo, by the row's id.

        VLMEvalKit stores a photo once, and in its other rows the id of the row that has it.
        """
        pairs = ((self._text(row, "id"), self._text(row, "image")) for row in self.table.rows)
        return {key: name for key, name in pairs if is_embedded(name)}

    def _cell(self, row: Row, field: str) -> object:
        return row.cells.get(self.columns[field]) if field in self.columns else None

    def _text(self, row: Row, field: str) -> str:
        return cell_text(self._cell(row, field))

    def notes(self) -> Iterator[str]:
        """Yields what was guessed about the file, for the user to check. It is complete once `questions` has ended."""
        taken = [f"{field}={column}" for field, column in self.columns.items()]
        if self.lettered:
            taken.append(f"choices={'/'.join(self.lettered)}")
        yield f"Columns of the questions: {', '.join(taken)}."
        if "answer" not in self.columns and not self.is_chat:
            others = ", ".join(self._other_columns()) or "none"
            yield f"Nothing is scored without answers. Name them with data.columns.answer (other columns: {others})."
        if self.has_shortened:
            yield "Instructions, image tokens and lists of options were taken out of the questions' texts."
        if self.without_photo:
            yield f"Skipped {self.without_photo:,} conversations in {self.table.path.name} that have no photo."

    def _other_columns(self) -> list[str]:
        """Returns the columns that hold no field."""
        taken = {*self.columns.values(), *self.lettered}
        return [name for name in self.table.names if name not in taken]

    def questions(self) -> Iterator[tuple[str, Question]]:
        """Yields each row's place and its question. Answers are still as written, and an id may be empty."""
        others = self._other_columns()
        for row in self.table.rows:
            where = self.table.where(row)
            photos = self._photos(row)
            if self.is_chat and not photos:
                self.without_photo += 1
                continue
            turns = self._turns(row)
            if len(photos) not in (1, 2) or not turns or not all(prompt for prompt, _ in turns):
                raise InputError(
                    f"{where}: it needs a question under `{self.columns['question']}`, "
                    f"and one photo or two under `{self.columns['image']}`."
                )
            key = self._text(row, "id")
            rest = {name: cell_text(row.cells.get(name)) for name in others}
            for turn, (prompt, answers) in enumerate(turns, 1):
                asked = self._asked(row, prompt, answers)
                question = Question(
                    id=f"{key}-{turn}" if key and len(turns) > 1 else key,
                    image_id=BETWEEN_PHOTOS.join(photos),
                    text=asked.question,
                    answers=answers,
                    program=parse_program(self._text(row, "program")) or None,
                    choices=asked.choices,
                    category=self._category(row),
                    columns={name: text for name, text in rest.items() if text} or None,
                    split=split_name(self._text(row, "split")),
                )
                yield where, question

    def _turns(self, row: Row) -> list[tuple[str, tuple[str, ...]]]:
        """Returns the row's prompts, each with its answers. Only a conversation has more than one."""
        answers = listed(self._cell(row, "answer"))
        if not self.is_chat:
            return [(self._text(row, "question"), answers)]
        pairs = exchanges(self._cell(row, "question")) or []
        return [(prompt, answers or ((reply,) if reply else ())) for prompt, reply in pairs]

    def _asked(self, row: Row, prompt: str, answers: tuple[str, ...]) -> Asked:
        """Returns a prompt's bare question, with the choices from the row's columns or else from the prompt itself."""
        where = self.table.where(row)
        require_within(len(prompt), PROMPT_CHARACTERS, "characters in its question with its instructions", where)
        as_written = " ".join(prompt.split())
        parsed = parse_prompt(prompt)
        choices = listed_choices(self._cell(row, "choices")) or self._lettered_choices(row)
        if not choices and parsed.choices:
            if not all(among_choices(answer, parsed.choices) or answer.isdigit() for answer in answers):
                return Asked(as_written)  # what looked like options are none
            choices = parsed.choices
        require_within(len(choices), CHOICES, "choices", where)
        if parsed.question != as_written:
            self.has_shortened = True
        return Asked(parsed.question or as_written, choices)

    def _lettered_choices(self, row: Row) -> tuple[str, ...]:
        """Returns the choices in the columns `A`, `B` and so on.

        A gap is read as the option "None", which pandas writes as an empty cell. That keeps the later letters in place.
        """
        choices = [" ".join(cell_text(row.cells.get(name)).split()) for name in self.lettered]
        while choices and not choices[-1]:
            choices.pop()
        return tuple(choice or "None" for choice in choices)

    def _category(self, row: Row) -> str | None:
        """Returns a row's category. TallyQA's `issimple` becomes `simple` or `complex`."""
        category = self._text(row, "category")
        if plain_name(self.columns.get("category", "")) == "issimple":
            return _TALLYQA_KINDS.get(category.lower())
        return category or None

    def _photos(self, row: Row) -> list[str]:
        """Returns the names of a row's photos, from a list in one column or from two columns."""
        first = cell_structure(self._cell(row, "image"))
        cells = [*(first if isinstance(first, list) else [first]), self._cell(row, "image2")]
        return [self._photo_path(name, row) for name in map(cell_text, cells) if name]

    def _photo_path(self, name: str, row: Row) -> str:
        """Returns a photo's path from the data set's root, with forward slashes, or its name if it is embedded."""
        name = self._photos_by_id.get(name, name)
        if is_embedded(name):
            return name
        path = posixpath.normpath(name.replace("\\", "/"))
        longest = max(len(part.encode()) for part in path.split("/"))
        require_within(longest, FILE_NAME_BYTES, "bytes in a file's name", self.table.where(row))
        folder = self.table.path.parent
        if folder != self.root and (folder / path).is_file():  # as in Hugging Face's `train/metadata.csv`
            return posixpath.join(folder.relative_to(self.root).as_posix(), path)
        return path


def _lettered_columns(table: UserTable) -> list[str]:
    """Returns the columns `A`, `B` and so on, or `option_a` or `choice1`, where they hold the choices."""
    if "choices" in table.fields.named or table.fields.columns("choices", table.names):
        return []
    names = {plain_name(name): name for name in table.names if name not in table.fields.named.values()}
    series = [("", ascii_lowercase)]
    series += [(word, marks) for word in ("option", "choice") for marks in (ascii_lowercase, "0123456789", "123456789")]
    for word, marks in series:
        found = []
        for mark in marks:
            if word + mark not in names:
                break
            found.append(names[word + mark])
        if len(found) > 1:
            return found
    return []


def read_questions(files: Mapping[Path, str | None], root: Path, fields: Fields) -> NotedQuestions:
    """Reads the files as one data set. Each comes with the split that its name gives it, if any."""
    placed: list[tuple[str, Question]] = []
    notes: list[str] = []
    for split in dict.fromkeys(files.values()):
        shards = [read_table(path, fields) for path in files if files[path] == split]
        shards = [shard for shard in shards if shard.rows]
        id_name = id_column(shards) if shards else None
        for shard in shards:
            table = _QuestionTable(shard, root, id_name)
            placed += [(where, replace(each, split=each.split or split)) for where, each in table.questions()]
            notes += table.notes()
    golds, label_notes = gold_answers(
        [Labelled(where, each.text, each.choices, each.answers) for where, each in placed]
    )
    are_yes_or_no = all(answer in YES_NO for answers in golds for answer in answers)
    is_pope = are_yes_or_no and all(_POPES_FORM.fullmatch(question.text) for _, question in placed)
    ids = _ids(placed, by_file=len(set(files.values())) > 1)
    questions = []
    for (where, question), key, answers in zip(placed, ids, golds, strict=True):
        labelled = replace(question, id=key, answer=answers[0] if answers else None, answers=answers)
        if is_pope:
            labelled = replace(labelled, detailed_type=POPE)
        questions.append(check_question(labelled, where))
    return NotedQuestions(questions, list(dict.fromkeys(notes + label_notes)))


def _ids(placed: Sequence[tuple[str, Question]], by_file: bool) -> list[str]:
    """Returns an id for each question: its own, or else its number.

    Where each split has files of its own, they are numbered apart. If ids then recur in another split, each starts
    with its split's name.
    """
    counts: dict[str | None, int] = {}
    places: dict[tuple[str | None, str], str] = {}
    for where, question in placed:
        scope = question.split if by_file else None
        counts[scope] = counts.get(scope, 0) + 1
        key = question.id or str(counts[scope])
        if (scope, key) in places:
            raise InputError(
                f"{where} repeats the id {key[:80]} of {places[scope, key]}. Keep one of each, or have the questions "
                f"numbered with data.columns.id={NO_COLUMN}."
            )
        places[scope, key] = where
    ids = [key for _, key in places]
    return ids if len(set(ids)) == len(ids) else [f"{scope}-{key}" for scope, key in places]
