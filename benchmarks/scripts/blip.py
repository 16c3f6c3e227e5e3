"""The stock script for BLIP: `python blip.py MODEL QUESTIONS.csv DTYPE`. Each photo is encoded once, for one batch."""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoProcessor, BlipForQuestionAnswering

name, table, precision = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
dtype = getattr(torch, precision)
processor = AutoProcessor.from_pretrained(name)
model = BlipForQuestionAnswering.from_pretrained(name, dtype=dtype).to(device)
config = model.config.text_config
by_photo = defaultdict(list)
for row in csv.DictReader(Path(table).read_text(encoding="utf-8").splitlines()):
    by_photo[row["image"]].append(row)
by_length = defaultdict(list)
with torch.inference_mode():
    for photo, rows in by_photo.items():
        pixels = processor(images=Image.open(photo), return_tensors="pt").pixel_values.to(device, dtype)
        text = processor.tokenizer([row["question"] for row in rows], padding=True, return_tensors="pt").to(device)
        seen = model.vision_model(pixels)[0]  # it is broadcast, so its keys and values are computed once
        states = model.text_encoder(text.input_ids, attention_mask=text.attention_mask, encoder_hidden_states=seen)[0]
        for row, each, length in zip(rows, states, text.attention_mask.sum(1).tolist(), strict=True):
            by_length[length].append((row["id"], each[:length]))
    for alike in by_length.values():  # the decoder ignores a mask of the question's padding
        ids, states = zip(*alike, strict=True)
        start = torch.full((len(ids), 1), config.bos_token_id, device=device)
        ends = {"eos_token_id": config.sep_token_id, "pad_token_id": config.pad_token_id, "max_new_tokens": 10}
        tokens = model.text_decoder.generate(start, encoder_hidden_states=torch.stack(states), **ends)
        for key, answer in zip(ids, processor.batch_decode(tokens[:, 1:], skip_special_tokens=True), strict=True):
            print("Answer", key, answer)
