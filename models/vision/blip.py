"""BLIP, fine-tuned for VQA."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import batched
from math import exp, inf

import torch
from PIL.Image import Image
from torch import Tensor, nn
from transformers import BlipForQuestionAnswering, BlipProcessor

from models.vision.base import Prediction, VisionRequest, best_option
from models.vision.blip_layers import AnswerStart, Decoder, Tokens, encode_images, encode_questions
from models.vision.encodings import Encoding
from models.vision.images import Crop, CropKey
from models.vision.tunable import Loss, PhotoExamples, TunableModel
from vqa_core.errors import some_of

MAX_ANSWER_TOKENS = 10
RANKED = 8
"""Of a question's options, so many are read to their end."""
KEPT_QUESTIONS = 256
DECODED_TOGETHER = 128
_ADAPTED = re.compile(r"(?!text_encoder\..*crossattention\.self\.value).*\.(query|value|qkv)")
"""Attention's queries and values, but not the values of a photo's patches, which cost more to adapt than all the
rest. With every linear layer adapted, BLIP learns a small set's photos by heart."""
log = logging.getLogger(__name__)


class Blip(TunableModel):
    """An image encoder, a question encoder that attends to the image, and a decoder that attends to the question."""

    kind = "blip"
    ranks_long_lists = True

    def __init__(
        self, name: str, device: str | None = None, cache_gigabytes: float = 10.0, revision: str | None = None
    ) -> None:
        super().__init__(name, device, cache_gigabytes, revision)
        self._states: dict[tuple[CropKey, str], Tensor] = {}

    @cached_property
    def model(self) -> BlipForQuestionAnswering:
        return self.load(BlipForQuestionAnswering)

    @cached_property
    def processor(self) -> BlipProcessor:
        return self.load_processor()

    def encode(self, images: list[Image]) -> list[Tensor]:
        """Returns each image's patches [P, H]."""
        pixels = self.processor(images=images, return_tensors="pt").pixel_values.to(self.device, self.dtype)
        return [patches.clone() for patches in encode_images(self.model.vision_model, pixels)]

    def encode_crops(self, crops: list[Crop]) -> list[Tensor]:
        def encode(missing: list[Crop]) -> list[Encoding]:
            return [{"patches": patches} for patches in self.encode([self.pixels_of(crop) for crop in missing])]

        return [encoding["patches"] for encoding in self.load_or_encode(crops, encode)]

    def release(self) -> None:
        super().release()
        self._states.clear()

    def compute(self, requests: list[VisionRequest]) -> list[Prediction]:
        predictions = []
        for batch in batched(zip(requests, self._read(requests), strict=True), DECODED_TOGETHER):
            decoder = Decoder(self.model.text_decoder, [states for _, states in batch])
            options = [request.options for request, _ in batch]
            found = self._generate(decoder, [index for index, offered in enumerate(options) if not offered])
            found |= self._rank(decoder, {index: offered for index, offered in enumerate(options) if offered})
            predictions += [found[index] for index in range(len(batch))]
        return predictions

    def _read(self, requests: list[VisionRequest]) -> list[Tensor]:
        """Returns each question's states [T, H]. The latest are kept, since a choice often follows a free answer."""
        keys = [(request.crop.key, request.text.lower()) for request in requests]
        unread = {key: request for key, request in zip(keys, requests, strict=True) if key not in self._states}
        unread_keys = list(unread)
        for patches, indices in self.by_crop(list(unread.values())):
            about_crop = [unread_keys[index] for index in indices]
            encoded = self._encode_questions([question for _, question in about_crop], patches)
            self._states.update(zip(about_crop, encoded, strict=True))
        states = [self._states[key] for key in keys]
        self._states = dict(list(self._states.items())[-KEPT_QUESTIONS:])
        return states

    def _encode_questions(self, questions: list[str], patches: Tensor) -> Sequence[Tensor]:
        """Returns the states [T, H] of each question about one image."""
        return encode_questions(self.model.text_encoder, [self._token_ids(questions)], [patches])

    def _generate(self, decoder: Decoder, questions: list[int]) -> dict[int, Prediction]:
        """Returns the greedy answer to each of the decoder's questions with these indices."""
        config = self.model.config.text_config
        answers: dict[int, Tokens] = dict.fromkeys(questions, (config.bos_token_id,))
        log_probs = dict.fromkeys(questions, 0.0)
        for _ in range(MAX_ANSWER_TOKENS):
            unfinished = [question for question in questions if answers[question][-1] != config.sep_token_id]
            if not unfinished:
                break
            best = decoder.log_probs([AnswerStart(question, answers[question]) for question in unfinished]).max(1)
            for question, log_prob, token in zip(unfinished, best.values.tolist(), best.indices.tolist(), strict=True):
                answers[question] += (token,)
                log_probs[question] += log_prob

        predictions = {}
        for question, tokens in answers.items():
            text = self._text(tokens)
            predictions[question] = Prediction(self.spellings.get(text, text), exp(log_probs[question]))
        return predictions

    def _rank(self, decoder: Decoder, options: dict[int, tuple[str, ...]]) -> dict[int, Prediction]:
        """Returns the likeliest of each question's options. Those that miss the shortlist get no probability."""
        if not options:
            return {}
        tokens_of = self._answer_tokens(list({option for offered in options.values() for option in offered}))
        shortlists = self._shortlists(decoder, options, tokens_of)
        candidates = list(dict.fromkeys((index, option) for index in options for option in shortlists[index]))
        likelihoods = _log_likelihoods(decoder, [AnswerStart(index, tokens_of[option]) for index, option in candidates])
        scores = dict(zip(candidates, likelihoods, strict=True))
        return {
            index: best_option(offered, [scores.get((index, option), -inf) for option in offered])
            for index, offered in options.items()
        }

    def _shortlists(
        self, decoder: Decoder, options: dict[int, tuple[str, ...]], tokens_of: dict[str, Tokens]
    ) -> dict[int, tuple[str, ...]]:
        """Keeps each question's `RANKED` options with the likeliest first tokens, as BLIP's own ranking does."""
        shortlists = dict(options)
        too_long = [question for question, offered in options.items() if len(offered) > RANKED]
        if not too_long:
            return shortlists
        start = (self.model.config.text_config.bos_token_id,)
        first_log_probs = decoder.log_probs([AnswerStart(question, start) for question in too_long])
        for question, log_probs in zip(too_long, first_log_probs, strict=True):
            first_tokens = [tokens_of[option][1] for option in options[question]]
            best = log_probs[first_tokens].topk(RANKED).indices.tolist()
            shortlists[question] = tuple(options[question][index] for index in best)
        return shortlists

    def _token_ids(self, texts: list[str]) -> list[list[int]]:
        return self.processor.tokenizer(texts, truncation=True).input_ids if texts else []

    def _answer_tokens(self, answers: list[str]) -> dict[str, Tokens]:
        """Returns each answer's tokens, from the decoder's own start token to the end token."""
        start = self.model.config.text_config.bos_token_id
        return {answer: (start, *ids[1:]) for answer, ids in zip(answers, self._token_ids(answers), strict=True)}

    def _text(self, tokens: Tokens) -> str:
        """Returns the text of an answer's tokens, which begin with the start token."""
        return self.processor.decode(tokens[1:], skip_special_tokens=True).replace(" ' ", "'")

    def text_side(self) -> list[nn.Module]:
        return [self.model.text_encoder, self.model.text_decoder]

    def is_default_target(self, layer: str) -> bool:
        return bool(_ADAPTED.fullmatch(layer))

    def expect_answers(self, answers: Collection[str]) -> None:
        """Notes the answers that come out respelled, as `t - shirt`, and warns of those that cannot come out."""
        known = {answer.lower() for answer in answers}
        beyond_reach = []
        for answer, tokens in self._answer_tokens(sorted(known)).items():
            written = self._text(tokens)
            if self.processor.tokenizer.unk_token_id in tokens or len(tokens[1:-1]) > MAX_ANSWER_TOKENS:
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
        """Yields the loss of all photos together, or of each alone if the image encoder is trained too.

        The decoder starts from the token that answering starts from, and learns each token up to the end token.
        """
        parts = [[photo] for photo in photos] if self.trains_image_encoder else [photos]
        for part in parts:
            texts = [example.answer for photo in part for example in photo.examples]
            tokens_of = self._answer_tokens(texts)
            answers = [AnswerStart(question, tokens_of[text]) for question, text in enumerate(texts)]
            steps = [step for answer in answers for step in _decoding_steps(answer)]
            decoder = Decoder(self.model.text_decoder, self._read_examples(part))
            log_probs = decoder.log_probs([start for start, _ in steps])
            targets = torch.tensor([token for _, token in steps], device=self.device)
            yield Loss(nn.functional.nll_loss(log_probs, targets, reduction="sum"), len(steps))

    def _read_examples(self, photos: Sequence[PhotoExamples]) -> Sequence[Tensor]:
        """Returns each question's states [T, H]. A validation has just answered them, and so has those in memory."""
        if not torch.is_grad_enabled():
            return self._read([VisionRequest(crop, each.question) for crop, examples in photos for each in examples])
        asked = [self._token_ids([example.question.lower() for example in photo.examples]) for photo in photos]
        return encode_questions(self.model.text_encoder, asked, self.encode_crops([photo.crop for photo in photos]))


def _decoding_steps(answer: AnswerStart) -> list[tuple[AnswerStart, int]]:
    """Returns each start of a whole answer, with the token that follows it."""
    question, tokens = answer
    return [(AnswerStart(question, tokens[:end]), tokens[end]) for end in range(1, len(tokens))]


def _log_likelihoods(decoder: Decoder, answers: list[AnswerStart]) -> list[float]:
    """Returns the log-probability of each whole answer, from one pass of the decoder."""
    steps = [(index, *step) for index, answer in enumerate(answers) for step in _decoding_steps(answer)]
    starts = list(dict.fromkeys(start for _, start, _ in steps))
    row_of = {start: row for row, start in enumerate(starts)}
    rows = [row_of[start] for _, start, _ in steps]
    tokens = [token for _, _, token in steps]
    log_probs = decoder.log_probs(starts)[rows, tokens].tolist()

    totals = [0.0] * len(answers)
    for (index, _, _), log_prob in zip(steps, log_probs, strict=True):
        totals[index] += log_prob
    return totals
