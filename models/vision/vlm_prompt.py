"""A chat vision model's inputs for the questions about one image, as both answering and training use them."""

from collections.abc import Callable
from functools import cached_property
from inspect import signature
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import PreTrainedModel, ProcessorMixin
from transformers.modeling_outputs import BaseModelOutputWithPooling

from models.llm.engine import Tokens, shared_length
from models.vision.base import SHORT_ANSWER
from models.vision.encodings import Encoding

TESTED = {("idefics3", "llama"), ("qwen3_vl", "qwen3_vl_text")}
"""Architectures, with their language models, that the tests show to share a prefix. They need no trial pass."""
ENCODER_OUTPUTS = "mm_encoder_outputs"
"""The argument by which a model of transformers takes its image encoder's outputs in place of pixels."""
_FEATURES = "features."
"""In an encoding, what the names of the image encoder's outputs start with. Its other entries are the processor's."""
_UNREAD_OUTPUTS = ("last_hidden_state", "hidden_states", "attentions")

type ModelInputs = dict[str, Any]
"""The keyword arguments of a forward pass, which differ among architectures."""
type LoadOrEncode = Callable[[Callable[[], Encoding]], Encoding]
"""Returns an image's stored encoding, or else the one that its argument makes."""


class ImageChat:
    """Builds the prompts about one question's `images`.

    All of them begin with the same prefix, which holds the images and ends where the question starts.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        processor: ProcessorMixin,
        images: list[Image],
        load_or_encode: LoadOrEncode = lambda encode: encode(),
    ) -> None:
        self.model = model
        self.processor = processor
        self.images = images
        self._load_or_encode = load_or_encode

    def prompt(self, question: str, reply: str | None = None) -> str:
        """Returns the chat up to where the model replies, or with a `reply`, to its end."""
        for token in self.processor.tokenizer.get_added_vocab():
            if token[0] in "<[":
                question = question.replace(token, " ")  # a question must not bring special tokens
        content = [{"type": "image"} for _ in self.images]
        content.append({"type": "text", "text": f"{question}\n{SHORT_ANSWER}"})
        messages = [{"role": "user", "content": content}]
        if reply is not None:
            messages.append({"role": "assistant", "content": [{"type": "text", "text": reply}]})
        return self.processor.apply_chat_template(messages, add_generation_prompt=reply is None, enable_thinking=False)

    def whole_inputs(self, question: str) -> ModelInputs:
        """Returns the model's inputs for a whole prompt, with its pixels."""
        prompt = self.prompt(question)
        start_token = self.processor.tokenizer.bos_token
        options = {"add_special_tokens": False} if start_token and prompt.startswith(start_token) else {}
        inputs = self.processor(text=[prompt], images=[self.images], return_tensors="pt", **options)
        return dict(inputs.to(self.model.device, self.model.dtype))

    def prefix_inputs(self) -> ModelInputs:
        """Returns the model's inputs for the prefix: with the images' encoding if it takes that, else with pixels."""
        if ENCODER_OUTPUTS not in signature(self.model.forward).parameters:
            return self._prefix_with_pixels()
        features = BaseModelOutputWithPooling()
        inputs: ModelInputs = {ENCODER_OUTPUTS: {"image": features}}
        for key, value in self._load_or_encode(self._encode).items():
            if key.startswith(_FEATURES):
                features[key.removeprefix(_FEATURES)] = value
            else:
                inputs[key] = value
        return inputs

    def after_prefix(self, question: str) -> Tokens:
        """Returns the prompt's tokens after the prefix, or none if the question changes how the prefix is tokenized."""
        tokens = self._tokens(question)
        length = len(self._prefix_tokens)
        return tokens[length:] if tokens[:length] == self._prefix_tokens else ()

    def _tokens(self, question: str) -> Tokens:
        """Returns the prompt's tokens, before the processor expands the images' placeholders."""
        return tuple(self.processor.tokenizer.encode(self.prompt(question), add_special_tokens=False))

    @cached_property
    def _prefix_tokens(self) -> Tokens:
        """The tokens that the prompts of two unlike questions share."""
        sample = self._tokens("A")
        return sample[: shared_length([sample, self._tokens("Why")])]

    def _prefix_with_pixels(self) -> ModelInputs:
        surplus = len(self.after_prefix("A"))
        return _change_per_token(self.whole_inputs("A"), lambda values: values[:, :-surplus])

    def _encode(self) -> Encoding:
        """Runs the image encoder. Returns its outputs, with the prefix's inputs other than pixels."""
        inputs = self._prefix_with_pixels()
        encoder = self.model.base_model.get_image_features
        accepted = signature(encoder).parameters
        outputs = encoder(**{key: value for key, value in inputs.items() if key in accepted}, return_dict=True)
        features = {_FEATURES + key: value for key, value in outputs.items() if key not in _UNREAD_OUTPUTS}
        return without_images(inputs) | features


def is_tested(model: PreTrainedModel) -> bool:
    """Tells whether the model's architecture is among the `TESTED`."""
    return (model.config.model_type, model.config.get_text_config().model_type) in TESTED


def end_tokens(model: PreTrainedModel) -> list[int]:
    """Returns the tokens at which a reply stops."""
    ends = model.generation_config.eos_token_id or 0
    return [ends] if isinstance(ends, int) else list(ends)


def without_images(inputs: ModelInputs) -> ModelInputs:
    """Returns the inputs without pixels and without the image encoder's outputs."""
    return {key: value for key, value in inputs.items() if "pixel" not in key and key != ENCODER_OUTPUTS}


def with_more_tokens(inputs: ModelInputs, tokens: Tokens) -> ModelInputs:
    """Appends tokens of text. Their mask and type are those of the first token, which is text too."""
    ids: Tensor = inputs["input_ids"]
    longer = _change_per_token(inputs, lambda values: torch.cat([values, values[:, :1].expand(1, len(tokens))], 1))
    return longer | {"input_ids": torch.cat([ids, ids.new_tensor([tokens])], 1)}


def _change_per_token(inputs: ModelInputs, change: Callable[[Tensor], Tensor]) -> ModelInputs:
    """Applies `change` to the inputs that have a value for each token, and keeps the others."""
    shape = inputs["input_ids"].shape
    return {key: change(value) if getattr(value, "shape", None) == shape else value for key, value in inputs.items()}
