"""What an LXMERT training starts from: its vocabularies, and the pretrained weights."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

from datamodules.reader import Reader
from datamodules.storage.download import fetch
from datamodules.storage.prepared import Questions
from datamodules.storage.region_store import RegionStore
from models.lxmert.pretrained import StockLxmert
from models.lxmert.recurrent import RecurrentLxmert
from models.lxmert.tokenizer import SPECIAL_TOKENS, build_tokenizer, collect_words
from vqa_core.errors import InputError, some_of
from vqa_core.io.cache import cache_folder

PUBLISHED = "unc-nlp/lxmert-base-uncased"
ANSWER_LIST = "https://raw.githubusercontent.com/airsplay/lxmert/master/data/lxmert/all_ans.json"
log = logging.getLogger(__name__)


class LxmertSettings(TypedDict):
    """The arguments of `LxmertExec` that depend on its training data. `config` has those of `LxmertConfig`."""

    config: dict[str, Any]
    word_pieces: list[str]
    answers: list[str]


def require_answers(questions: Questions) -> None:
    """Raises an InputError if a training question has no answer."""
    if questions.summary.without_answer:
        unanswered = [question.id for question in questions if question.answer is None]
        raise InputError(f"{len(unanswered)} training questions have no answer ({some_of(unanswered)}).")


def new_settings(
    questions: Questions, feature_size: int, stock: StockLxmert | None, architecture: dict[str, Any]
) -> LxmertSettings:
    """Returns the settings of a model that starts from `stock`, or without one from scratch.

    `architecture` overrides the configuration.
    """
    if stock:
        word_pieces = stock.word_pieces
        config = stock.config_for(feature_size)
    else:
        word_pieces = collect_words(question.text for question in questions)
        config = {"vocab_size": len(word_pieces), "visual_feat_dim": feature_size}
    return {"config": config | architecture, "word_pieces": word_pieces, "answers": sorted(questions.summary.answers)}


def grown_settings(stored: dict[str, Any], questions: Questions) -> LxmertSettings:
    """Returns a checkpoint's `stored` settings, with the words that it cannot spell and the answers that it lacks."""
    tokenizer = build_tokenizer(stored["word_pieces"])
    words = collect_words(question.text for question in questions)[len(SPECIAL_TOKENS) :]
    new_words = [word for word in words if "[UNK]" in tokenizer.encode(word).tokens]
    new_answers = sorted(questions.summary.answers - set(stored["answers"]))
    return {
        "config": stored["config"] | {"vocab_size": stored["config"]["vocab_size"] + len(new_words)},
        "word_pieces": stored["word_pieces"] + new_words,
        "answers": stored["answers"] + new_answers,
    }


def find_answer_list(reader: Reader, pretrained: str | None, pretrained_answers: str | None) -> Path | None:
    """Returns the file that lists the rows of the pretrained answer head, or None if the head starts at random.

    `auto` means the published model's list for that model, and none for any other.
    """
    if pretrained_answers == "auto":
        return _published_answer_list(reader) if pretrained == PUBLISHED else None
    if pretrained_answers and not pretrained:
        raise InputError("model.pretrained_answers needs a pretrained model. Set model.pretrained, or size=full.")
    return Path(pretrained_answers) if pretrained_answers else None


def _published_answer_list(reader: Reader) -> Path:
    """Returns the data folder's `all_ans.json`, or else fetches it. The hub has the answer head, but not its list."""
    found = reader.folder.find("all_ans.json")
    if found:
        return found[0]
    folder = cache_folder() / "lxmert-answers"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        fetch(ANSWER_LIST, folder)
    except InputError as error:
        raise InputError(f"{error} Or put that file into {reader.root}.") from None
    return folder / "all_ans.json"


def copy_pretrained(
    stock: StockLxmert, model: RecurrentLxmert, answers: Sequence[str], answer_list: Path | None, store: RegionStore
) -> None:
    """Copies the pretrained weights into `model`, and with an `answer_list` the answer head too.

    Warns if the regions in `store` are not of the kind that LXMERT was pretrained on.
    """
    stock.copy_into(model)
    if not store.has_labels:
        log.warning("LXMERT was pretrained on its own obj36 features, and scores far lower on these.")
    if answer_list:
        shared = stock.copy_answers_into(model, answers, answer_list)
        log.info("%d of %d answers start from their pretrained rows.", shared, len(answers))
