"""The frozen vision models behind the API. `see` does the work that depends on the picture alone."""

from typing import Any, Protocol

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import (
    AutoImageProcessor,
    AutoModelForObjectDetection,
    AutoModelForZeroShotObjectDetection,
    AutoProcessor,
    BlipForQuestionAnswering,
)

from models.hub import load_pretrained
from vqa_core.executor.matching import Matcher
from vqa_core.lexicon import Lexicon, built_in_entries

Boxes = list[list[float]]


class Perceiver(Protocol):
    def load(self, device: torch.device) -> None: ...

    def see(self, picture: Image) -> Any: ...

    def ask(self, seen: Any, text: str) -> Any: ...


class BlipAnswerer:
    """Answers a question about a picture in a few words."""

    def __init__(self, name: str, download_size: str | None = None) -> None:
        self.name, self.download_size = name, download_size

    def load(self, device: torch.device) -> None:
        self.model = load_pretrained(BlipForQuestionAnswering, self.name, self.download_size).to(device)
        self.processor = load_pretrained(AutoProcessor, self.name)

    def see(self, picture: Image) -> Tensor:
        pixels = self.processor(images=picture, return_tensors="pt").pixel_values
        return self.model.vision_model(pixels.to(self.model.device))[0]

    def ask(self, seen: Tensor, text: str) -> str:
        words = self.processor.tokenizer(text, truncation=True, return_tensors="pt").input_ids.to(seen.device)
        question = self.model.text_encoder(words, encoder_hidden_states=seen)[0]
        config = self.model.config.text_config
        tokens = self.model.text_decoder.generate(
            words.new_full((1, 1), config.bos_token_id),
            encoder_hidden_states=question,
            eos_token_id=config.sep_token_id,
            pad_token_id=config.pad_token_id,
            max_new_tokens=10,
        )
        return self.processor.decode(tokens[0, 1:], skip_special_tokens=True)


class DetrDetector:
    """Finds only what its own classes cover: a phrase means the class that its last word names or falls under."""

    def __init__(self, name: str, threshold: float, download_size: str | None = None) -> None:
        self.name, self.threshold, self.download_size = name, threshold, download_size
        self.matcher = Matcher(Lexicon(built_in_entries()))

    def load(self, device: torch.device) -> None:
        self.model = load_pretrained(AutoModelForObjectDetection, self.name, self.download_size).to(device)
        self.processor = load_pretrained(AutoImageProcessor, self.name)

    def see(self, picture: Image) -> list[tuple[str, list[float]]]:
        outputs = self.model(**self.processor(images=picture, return_tensors="pt").to(self.model.device))
        found = self.processor.post_process_object_detection(outputs, self.threshold, [picture.size[::-1]])[0]
        order = found["scores"].argsort(descending=True)
        names = [self.model.config.id2label[label] for label in found["labels"][order].tolist()]
        return list(zip(names, found["boxes"][order].tolist(), strict=True))

    def ask(self, seen: list[tuple[str, list[float]]], text: str) -> Boxes:
        words = text.lower().split()
        endings = [" ".join(words[start:]) for start in range(len(words))]
        fit = self.matcher.name
        return [box for name, box in seen if any(max(fit(end, name), fit(name, end)) >= 0.5 for end in endings)]


class GroundingDetector:
    """GroundingDINO, which finds any phrase."""

    def __init__(self, name: str, threshold: float, download_size: str | None = None) -> None:
        self.name, self.threshold, self.download_size = name, threshold, download_size

    def load(self, device: torch.device) -> None:
        self.model = load_pretrained(AutoModelForZeroShotObjectDetection, self.name, self.download_size).to(device)
        self.processor = load_pretrained(AutoProcessor, self.name)

    def see(self, picture: Image) -> Image:
        return picture

    def ask(self, seen: Image, text: str) -> Boxes:
        caption = text.lower().rstrip(". ") + "."
        inputs = self.processor(images=seen, text=caption, truncation=True, return_tensors="pt").to(self.model.device)
        found = self.processor.post_process_grounded_object_detection(
            self.model(**inputs), inputs.input_ids, threshold=self.threshold, target_sizes=[seen.size[::-1]]
        )[0]
        return found["boxes"][found["scores"].argsort(descending=True)].tolist()
