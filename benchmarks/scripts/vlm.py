"""The stock script for a chat model: `python vlm.py MODEL QUESTIONS.csv DTYPE`.

A photo's tokens are read once, and its questions are one batch on copies of their cache.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

name, table, precision = sys.argv[1:]
device, dtype = "cuda" if torch.cuda.is_available() else "cpu", getattr(torch, precision)
model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype).to(device)
processor, by_photo = AutoProcessor.from_pretrained(name), defaultdict(list)
for row in csv.DictReader(Path(table).read_text(encoding="utf-8").splitlines()):
    by_photo[row["image"]].append(row)


def prompt(question: str) -> str:
    text = f"{question}\nAnswer the question using a single word or phrase."
    content = [{"type": "image"}, {"type": "text", "text": text}]
    return processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)


def inputs(text: str, photo: str) -> dict[str, torch.Tensor]:
    return dict(processor(text=[text], images=[[Image.open(photo)]], return_tensors="pt").to(device, dtype))


def answer(rows: list[dict[str, str]], **given: object) -> None:
    tokens = model.generate(**given, max_new_tokens=16, do_sample=False)[:, given["input_ids"].shape[1] :]  # type: ignore
    for row, text in zip(rows, processor.batch_decode(tokens, skip_special_tokens=True), strict=True):
        print("Answer", row["id"], text.strip().replace("\n", " "))


with torch.inference_mode():
    for photo, rows in by_photo.items():
        start = inputs(head := prompt("QUESTION").partition("QUESTION")[0], photo)
        cache = next(value for value in model(**start, logits_to_keep=1).values() if hasattr(value, "get_seq_length"))
        cache.batch_repeat_interleave(len(rows))
        texts = [prompt(row["question"]).removeprefix(head) for row in rows]
        rest = processor.tokenizer(texts, padding=True, padding_side="left", return_tensors="pt").to(device)
        joined = {key: torch.cat([start[key].expand(len(rows), -1), rest[key]], 1) for key in rest}
        answer(rows, **joined, cache=cache)
