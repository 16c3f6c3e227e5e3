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
device = "cuda" if torch.cuda.is_available() else "cpu"
dtype = getattr(torch, precision)
model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype).to(device)
processor = AutoProcessor.from_pretrained(name)
by_photo = defaultdict(list)
for row in csv.DictReader(Path(table).read_text(encoding="utf-8").splitlines()):
    by_photo[row["image"]].append(row)


def prompt(question: str) -> str:
    text = f"{question}\nAnswer the question using a single word or phrase."
    content = [{"type": "image"}, {"type": "text", "text": text}]
    return processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)


with torch.inference_mode():
    for photo, rows in by_photo.items():
        head = prompt("QUESTION").partition("QUESTION")[0]
        start = processor(text=[head], images=[[Image.open(photo)]], return_tensors="pt").to(device, dtype)
        cache = next(value for value in model(**start, logits_to_keep=1).values() if hasattr(value, "get_seq_length"))
        cache.batch_repeat_interleave(len(rows))
        texts = [prompt(row["question"]).removeprefix(head) for row in rows]
        rest = processor.tokenizer(texts, padding=True, padding_side="left", return_tensors="pt").to(device)
        joined = {key: torch.cat([start[key].expand(len(rows), -1), rest[key]], 1) for key in rest}
        tokens = model.generate(**joined, cache=cache, max_new_tokens=16, do_sample=False)
        answers = processor.batch_decode(tokens[:, joined["input_ids"].shape[1] :], skip_special_tokens=True)
        for row, answer in zip(rows, answers, strict=True):
            print("Answer", row["id"], answer.strip().replace("\n", " "))
