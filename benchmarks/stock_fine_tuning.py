"""Scripts that fine-tune BLIP with peft on the stock layers: the usual one, and an expert's."""

import random
from collections.abc import Sequence
from itertools import groupby
from tempfile import TemporaryDirectory

import torch
from peft import PeftModel
from PIL import Image
from torch import Tensor
from transformers import AutoProcessor, BlipForQuestionAnswering, PrinterCallback, Trainer, TrainingArguments

from benchmarks.timing import DEVICE, HAS_BF16, product_precision
from vqa_core.question import Sample


class StockScripts:
    """Three ways to train the layers that the `adapter` has, all with the same loss as ours."""

    def __init__(self, name: str, adapter: str, batch_size: int, lr: float) -> None:
        self.processor = AutoProcessor.from_pretrained(name)
        self.blip = BlipForQuestionAnswering.from_pretrained(name).to(DEVICE)
        self.model = PeftModel.from_pretrained(self.blip, adapter, is_trainable=True)
        self.batch_size = batch_size
        self.lr = lr
        self.patches: dict[str, Tensor] = {}

    def _texts(self, samples: Sequence[Sample]) -> dict[str, Tensor]:
        tokenizer = self.processor.tokenizer
        questions = tokenizer([sample.text for sample in samples], padding=True, return_tensors="pt")
        answers = tokenizer([sample.answer for sample in samples], padding=True, return_tensors="pt")
        answers.input_ids[:, 0] = self.blip.config.text_config.bos_token_id
        return {
            "input_ids": questions.input_ids,
            "attention_mask": questions.attention_mask,
            "decoder_input_ids": answers.input_ids,
            "labels": answers.input_ids.masked_fill(answers.attention_mask == 0, -100),
        }

    def _pixels(self, samples: Sequence[Sample]) -> Tensor:
        photos = [Image.open(sample.photos[0]).convert("RGB") for sample in samples]
        return self.processor(images=photos, return_tensors="pt").pixel_values

    def collate(self, samples: Sequence[Sample]) -> dict[str, Tensor]:
        return self._texts(samples) | {"pixel_values": self._pixels(samples)}

    def usual_loss(self, samples: Sequence[Sample]) -> Tensor:
        return self.model(**{key: value.to(DEVICE) for key, value in self.collate(samples).items()}).loss

    def usual_epoch(self, samples: list[Sample]) -> None:
        """Trains with transformers' `Trainer`, which is given each question with its photo."""
        with TemporaryDirectory() as folder:
            arguments = TrainingArguments(
                folder,
                per_device_train_batch_size=self.batch_size,
                learning_rate=self.lr,
                num_train_epochs=1,
                bf16=HAS_BF16,
                use_cpu=DEVICE.type == "cpu",
                remove_unused_columns=False,
                save_strategy="no",
                report_to="none",
                disable_tqdm=True,
            )
            trainer = Trainer(self.model, arguments, self.collate, samples)
            trainer.remove_callback(PrinterCallback)
            trainer.train()

    @torch.no_grad()
    def encode(self, samples: list[Sample]) -> None:
        """Keeps the frozen encoder's output for each photo, on the device."""
        for image_id, sample in {sample.image_id: sample for sample in samples}.items():
            with product_precision():
                self.patches[image_id] = self.blip.vision_model(self._pixels([sample]).to(DEVICE))[0][0]

    def cached_loss(self, samples: Sequence[Sample]) -> Tensor:
        """Returns the loss from kept patches. A batch about one photo has one row of them, and so one set of keys."""
        batch = {key: value.to(DEVICE) for key, value in self._texts(samples).items()}
        image_ids = [sample.image_id for sample in samples]
        patches = torch.stack([self.patches[key] for key in (image_ids if len(set(image_ids)) > 1 else image_ids[:1])])
        mask = batch["attention_mask"]
        states = self.blip.text_encoder(batch["input_ids"], attention_mask=mask, encoder_hidden_states=patches)[0]
        return self.blip.text_decoder(
            batch["decoder_input_ids"],
            encoder_hidden_states=states,
            encoder_attention_mask=mask,
            labels=batch["labels"],
            use_cache=False,
        ).loss

    def cached_epoch(self, samples: list[Sample]) -> None:
        """Trains on kept patches, in batches of questions of like length, so that little is padding."""
        by_length = sorted(samples, key=lambda sample: len(self.processor.tokenizer.encode(sample.text)))
        self._train(self._batches(by_length))

    def one_photo_epoch(self, samples: list[Sample]) -> None:
        """Trains on kept patches, with one photo to a batch. That is quick, but gives noisier gradients."""
        by_photo = groupby(sorted(samples, key=lambda sample: sample.image_id), lambda sample: sample.image_id)
        self._train([batch for _, about_one in by_photo for batch in self._batches(list(about_one))])

    def _batches(self, samples: list[Sample]) -> list[list[Sample]]:
        return [samples[start : start + self.batch_size] for start in range(0, len(samples), self.batch_size)]

    def _train(self, batches: list[list[Sample]]) -> None:
        weights = [each for each in self.model.parameters() if each.requires_grad]
        optimizer = torch.optim.AdamW(weights, self.lr, fused=True)
        for batch in random.Random(0).sample(batches, len(batches)):
            with product_precision():
                loss = self.cached_loss(batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            optimizer.zero_grad()
