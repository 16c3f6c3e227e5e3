"""Starting from a stock LXMERT checkpoint."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from msgspec import Struct
from transformers import AutoTokenizer, LxmertForQuestionAnswering

from models.lxmert.recurrent import RecurrentLxmert
from models.runtime.hub import load_pretrained
from vqa_core.errors import InputError, some_of
from vqa_core.io.files import read_json

_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_RESPELT = {word: str(value) for value, word in enumerate(_NUMBERS, 1)} | {"grey": "gray"}


class _ListedAnswer(Struct):
    """A row of LXMERT's `all_ans.json`."""

    ans: str


def _as_pretrained(answer: str) -> str:
    """Spells an answer as LXMERT's list does: no article or full stop, numbers up to ten in digits, and `gray`."""
    text = answer.strip().lower().removesuffix(".").strip()
    text = re.sub(r"^(an?|the) ", "", text)
    return _RESPELT.get(text, text)


def _read_answer_list(path: Path) -> list[str]:
    rows = read_json(path.expanduser(), list[str | _ListedAnswer])
    return [row if isinstance(row, str) else row.ans for row in rows]


class StockLxmert:
    """A checkpoint on the hub or in a folder: its configuration, word pieces and weights."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.model, report = load_pretrained(LxmertForQuestionAnswering, name, output_loading_info=True)
        missing = set(report["missing_keys"])
        self._has_answer_head = not missing
        lacking = [key for key in missing if not key.startswith("answer_head.")]
        if lacking:
            raise InputError(f"'{name}' is not a whole LXMERT: it lacks {len(lacking)} weights ({some_of(lacking)}).")
        ids = load_pretrained(AutoTokenizer, name).get_vocab()
        self.word_pieces = sorted(ids, key=ids.get)

    def config_for(self, feature_size: int) -> dict[str, Any]:
        """Returns the configuration as plain data. Refuses features of another width than the model reads."""
        config = self.model.config
        if config.visual_feat_dim != feature_size:
            raise InputError(
                f"'{self.name}' reads region features {config.visual_feat_dim} wide, and the data's are "
                f"{feature_size} wide. Use LXMERT's obj36 features, or size=small."
            )
        return json.loads(config.to_json_string())

    def copy_into(self, model: RecurrentLxmert) -> None:
        """Copies every weight but the answer head's."""
        model.lxmert.load_state_dict(self.model.lxmert.state_dict())

    @torch.no_grad()
    def copy_answers_into(self, model: RecurrentLxmert, answers: Sequence[str], answer_list: Path) -> int:
        """Copies the answer head, row by row for the answers that both lists have. Returns how many those are.

        The other answers' rows become zero.
        `answer_list` is LXMERT's `all_ans.json`, or a JSON list of strings in the order of the head's rows.
        """
        if not self._has_answer_head:
            raise InputError(f"'{self.name}' has no answer head. Leave out model.pretrained_answers.")
        listed = _read_answer_list(answer_list)
        ours = model.answer_head.logit_fc
        theirs = self.model.answer_head.logit_fc
        if len(listed) != theirs[-1].out_features:
            raise InputError(
                f"{answer_list} lists {len(listed)} answers, but '{self.name}' has {theirs[-1].out_features}. "
                "Use the list that it was trained with."
            )
        rows = {answer.strip().lower(): row for row, answer in enumerate(listed)}
        ours[:-1].load_state_dict(theirs[:-1].state_dict())
        ours[-1].weight.zero_()
        ours[-1].bias.zero_()
        shared = 0
        for index, answer in enumerate(answers):
            row = rows.get(_as_pretrained(answer))
            if row is not None:
                ours[-1].weight[index] = theirs[-1].weight[row]
                ours[-1].bias[index] = theirs[-1].bias[row]
                shared += 1
        return shared
