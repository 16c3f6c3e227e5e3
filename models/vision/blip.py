"""BLIP, fine-tuned for VQA."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from math import exp, inf
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor, nn
from transformers import BlipForQuestionAnswering

from models.vision.base import Prediction, VisionRequest, best_option
from models.vision.blip_layers import Decoder, Tokens, encode_images, encode_questions
from models.vision.encodings import Encoding
from models.vision.images import Crop
from models.vision.tunable import Loss, PhotoExamples, TunableModel
from vqa_core.errors import some_of

MAX_ANSWER_TOKENS, RANKED, KEPT_QUESTIONS, DECODED_TOGETHER = 10, 8, 256, 128
_ADAPTED = re.compile(r"(?!text_encoder\..*crossattention\.self\.value).*\.(query|value|qkv)")
"""Attention's queries and values, but not the values of a photo's patches, which cost more to adapt than all the
rest. With every linear layer adapted, BLIP learns a small set's photos by heart."""
log = logging.getLogger(__name__)


class Blip(TunableModel):
    kind = "blip"

    ranks_long_lists = True

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self._states: dict[Any, Tensor] = {}

    @cached_property
    def model(self) -> Any:
        return self.load(BlipForQuestionAnswering)

    @cached_property
    def processor(self) -> Any:
        return self.load_processor()

    def encode(self, images: list[Image]) -> list[Tensor]:
        pixels = self.processor(images=images, return_tensors="pt").pixel_values.to(self.device, self.dtype)
        return [states.clone() for states in encode_images(self.model.vision_model, pixels)]

    def encode_crops(self, crops: list[Crop]) -> list[Any]:
        def encode(missing: list[Crop]) -> list[Encoding]:
            return [{"patches": patches} for patches in self.encode([self.pixels_of(crop) for crop in missing])]

        return [encoding["patches"] for encoding in self.load_or_encode(crops, encode)]

    def release(self) -> None:
        super().release()
        self._states.clear()

    def text_side(self) -> list[nn.Module]:
        return [self.model.text_encoder, self.model.text_decoder]

    def is_default_target(self, layer: str) -> bool:
        return bool(_ADAPTED.fullmatch(layer))

    def expect_answers(self, answers: Collection[str]) -> None:
        """Notes the answers that come out respelled, as `t - shirt`, and warns of those that cannot come out."""
        known = {answer.lower() for answer in answers}
        spelled = self._spelled(sorted(known))
        beyond_reach = []
        for answer, tokens in spelled.items():
            written = self._text(tokens)
            if self.processor.tokenizer.unk_token_id in tokens or len(tokens) - 2 > MAX_ANSWER_TOKENS:
                beyond_reach.append(answer)
            elif written not in known:
                self.spellings.setdefault(written, answer)
        if beyond_reach:
            log.warning(
                "BLIP can never give %d of the training answers (%s). It writes at most %d tokens, of an English "
                "vocabulary.",
                len(beyond_reach),
                some_of(beyond_reach),
                MAX_ANSWER_TOKENS,
            )

    def losses(self, photos: Sequence[PhotoExamples]) -> Iterator[Loss]:
        """The decoder starts from the token that answering starts from, and learns each token up to the end mark."""
        parts = [[photo] for photo in photos] if self.trains_image_encoder else [photos]
        for part in parts:
            answers = [example.answer for photo in part for example in photo.examples]
            spelled = self._spelled(answers)
            steps = [(q, spelled[text], end) for q, text in enumerate(answers) for end in range(1, len(spelled[text]))]
            decoder = Decoder(self.model.text_decoder, self._read_examples(part))
            log_probs = decoder.log_probs([(q, tokens[:end]) for q, tokens, end in steps])
            targets = torch.tensor([tokens[end] for _, tokens, end in steps], device=self.device)
            yield Loss(nn.functional.nll_loss(log_probs, targets, reduction="sum"), len(steps))

    def _read_examples(self, photos: Sequence[PhotoExamples]) -> Sequence[Tensor]:
        """Each question's states [T, D]. A validation has just answered these questions, and so has them already."""
        if not torch.is_grad_enabled():
            return self._read([VisionRequest(crop, each.question) for crop, examples in photos for each in examples])
        asked = [self._ids([example.question.lower() for example in photo.examples]) for photo in photos]
        return encode_questions(self.model.text_encoder, asked, self.encode_crops([photo.crop for photo in photos]))

    def compute(self, requests: list[VisionRequest]) -> list[Prediction]:
        states, predictions = self._read(requests), []
        for start in range(0, len(requests), DECODED_TOGETHER):
            batch = requests[start : start + DECODED_TOGETHER]
            decoder = Decoder(self.model.text_decoder, states[start : start + len(batch)])
            found = self._generate(decoder, [index for index, request in enumerate(batch) if not request.options])
            found |= self._rank(decoder, {index: each.options for index, each in enumerate(batch) if each.options})
            predictions += [found[index] for index in range(len(batch))]
        return predictions

    def _read(self, requests: list[VisionRequest]) -> list[Tensor]:
        """Each question's states [T, D]. The latest are kept, since a choice often follows a free answer."""
        keys = [(request.crop.key, request.text.lower()) for request in requests]
        new = {key: request for key, request in zip(keys, requests, strict=True) if key not in self._states}
        unread = list(new)
        for seen, indices in self.by_crop(list(new.values())):
            read = self._encode_questions([unread[index][1] for index in indices], seen)
            self._states.update(zip((unread[index] for index in indices), read, strict=True))
        states = [self._states[key] for key in keys]
        self._states = dict(list(self._states.items())[-KEPT_QUESTIONS:])
        return states

    def _encode_questions(self, questions: list[str], seen: Tensor) -> Sequence[Tensor]:
        return encode_questions(self.model.text_encoder, [self._ids(questions)], [seen])

    def _ids(self, texts: list[str]) -> list[list[int]]:
        return self.processor.tokenizer(texts, truncation=True).input_ids if texts else []

    def _spelled(self, answers: list[str]) -> dict[str, Tokens]:
        """Each answer's tokens, from the decoder's own start token to the end mark."""
        start = self.model.config.text_config.bos_token_id
        return {answer: (start, *ids[1:]) for answer, ids in zip(answers, self._ids(answers), strict=True)}

    def _text(self, tokens: Tokens) -> str:
        return self.processor.decode(tokens[1:], skip_special_tokens=True).replace(" ' ", "'")

    def _generate(self, decoder: Decoder, questions: list[int]) -> dict[int, Prediction]:
        """Greedily."""
        config = self.model.config.text_config
        answers: dict[int, Tokens] = dict.fromkeys(questions, (config.bos_token_id,))
        log_probs = dict.fromkeys(questions, 0.0)
        for _ in range(MAX_ANSWER_TOKENS):
            if not (going := [(q, tokens) for q, tokens in answers.items() if tokens[-1] != config.sep_token_id]):
                break
            best = decoder.log_probs(going).max(1)
            for (q, tokens), log_prob, token in zip(going, best.values.tolist(), best.indices.tolist(), strict=True):
                answers[q], log_probs[q] = (*tokens, token), log_probs[q] + log_prob
        texts = {q: self._text(tokens) for q, tokens in answers.items()}
        return {q: Prediction(self.spellings.get(text, text), exp(log_probs[q])) for q, text in texts.items()}

    def _rank(self, decoder: Decoder, options: dict[int, tuple[str, ...]]) -> dict[int, Prediction]:
        """As in BLIP's own ranking, only the options with the likeliest first tokens are read to their end."""
        start = self.model.config.text_config.bos_token_id
        spelled = self._spelled(list({option for offered in options.values() for option in offered}))
        read = dict(options)
        if many := [q for q, offered in options.items() if len(offered) > RANKED]:
            for q, first in zip(many, decoder.log_probs([(q, (start,)) for q in many]), strict=True):
                places = first[[spelled[option][1] for option in options[q]]].topk(RANKED).indices.tolist()
                read[q] = tuple(options[q][place] for place in places)
        scores = {(q, option): 0.0 for q, offered in read.items() for option in offered}
        steps = [(q, option, end) for q, option in scores for end in range(1, len(spelled[option]))]
        if starts := list(dict.fromkeys((q, spelled[option][:end]) for q, option, end in steps)):
            rows = {each: row for row, each in enumerate(starts)}
            cells = [(rows[q, spelled[option][:end]], spelled[option][end]) for q, option, end in steps]
            log_probs = decoder.log_probs(starts)[tuple(map(list, zip(*cells, strict=True)))].tolist()
            for (q, option, _), log_prob in zip(steps, log_probs, strict=True):
                scores[q, option] += log_prob
        return {q: best_option(each, [scores.get((q, option), -inf) for option in each]) for q, each in options.items()}
