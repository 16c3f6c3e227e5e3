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
    ans: str


def _as_pretrained(answer: str) -> str:
    """As LXMERT's list spells it: no article or full stop, numbers up to ten in digits, and `gray`."""
    text = re.sub(r"^(an?|the) ", "", answer.strip().lower().removesuffix(".").strip())
    return _RESPELT.get(text, text)


class StockLxmert:
    """A checkpoint on the hub or in a folder: its configuration, word pieces and weights."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.model, report = load_pretrained(LxmertForQuestionAnswering, name, output_loading_info=True)
        self._missing = set(report["missing_keys"])
        if lacking := [key for key in self._missing if not key.startswith("answer_head.")]:
            raise InputError(f"'{name}' is not a whole LXMERT: it lacks {len(lacking)} weights ({some_of(lacking)}).")
        ids = load_pretrained(AutoTokenizer, name).get_vocab()
        self.word_pieces = sorted(ids, key=ids.get)

    def config_for(self, feature_size: int) -> dict[str, Any]:
        """The configuration as plain data, provided that the model reads features of this width."""
        config = self.model.config
        if config.visual_feat_dim != feature_size:
            raise InputError(
                f"'{self.name}' reads region features {config.visual_feat_dim} wide, and the data's are "
                f"{feature_size} wide. Use LXMERT's obj36 features, or size=small."
            )
        return json.loads(config.to_json_string())

    def copy_into(self, model: RecurrentLxmert) -> None:
        model.lxmert.load_state_dict(self.model.lxmert.state_dict())

    @torch.no_grad()
    def copy_answers_into(self, model: RecurrentLxmert, answers: Sequence[str], answer_list: Path) -> int:
        """Takes the answer head, row by row for the answers that both lists have. Returns how many those are.

        `answer_list` is LXMERT's `all_ans.json`, or a JSON list of strings in the order of the head's rows.
        """
        if self._missing:
            raise InputError(f"'{self.name}' has no answer head. Leave out model.pretrained_answers.")
        listed = [
            row if isinstance(row, str) else row.ans
            for row in read_json(answer_list.expanduser(), list[str | _ListedAnswer])
        ]
        ours, theirs = model.answer_head.logit_fc, self.model.answer_head.logit_fc
        if len(listed) != theirs[-1].out_features:
            raise InputError(
                f"{answer_list} lists {len(listed)} answers, but '{self.name}' has {theirs[-1].out_features}. "
                "Use the list that it was trained with."
            )
        rows = {answer.strip().lower(): row for row, answer in enumerate(listed)}
        answers = [_as_pretrained(answer) for answer in answers]
        ours[:-1].load_state_dict(theirs[:-1].state_dict())
        for index, answer in enumerate(answers):
            for name in ("weight", "bias"):
                getattr(ours[-1], name)[index] = getattr(theirs[-1], name)[rows[answer]] if answer in rows else 0
        return sum(answer in rows for answer in answers)
