"""Reads the description of a run that an earlier release wrote."""

import json
from typing import Any

FORMAT = 3
"""Version 3 fingerprints files by their contents, and lists them in `basis.json`."""
FORMER_SPLIT = "has_former_split"
"""Marks a run on a user's file whose `train` and `val` were drawn from all its photos at once, unlike today's."""
_READERS = {
    "gqa": "gqa.GQA",
    "toy": "gqa.GQA",
    "vqav2": "vqav2.VQAv2",
    "nlvr2": "nlvr2.NLVR2",
    "custom": "custom.Custom",
}
_MOVED = {
    "models.pyramidcoder.local_llm": "models.llm.local",
    "models.pyramidcoder.served_llm": "models.llm.served",
    "models.pyramidcoder.perception.blip.BlipAnswerer": "models.vision.blip.Blip",
    "models.pyramidcoder.perception": "models.vision",
}


def migrated(description: dict[str, Any]) -> dict[str, Any]:
    """Returns the description in today's format. `migrated_from` has the one in which it was written."""
    written_in = description["format"]
    if written_in == FORMAT:
        return description
    if written_in == 1:
        description = _from_format_1(description)
    is_own_file = description["config"].get("data", {}).get("_target_") == "datamodules.custom.Custom"
    return description | {"format": FORMAT, "migrated_from": written_in, FORMER_SPLIT: is_own_file}


def _from_format_1(description: dict[str, Any]) -> dict[str, Any]:
    text = json.dumps(description["config"])
    for old, new in _MOVED.items():
        text = text.replace(f'"_target_": "{old}', f'"_target_": "{new}')
    config = json.loads(text, object_hook=lambda node: {k: v for k, v in node.items() if k != "download_size"}) | {
        "toy": description["toy"]
    }
    if (reader := _READERS.get(config["dataset"])) and config["data"]["_target_"].startswith("datamodules."):
        config["data"]["_target_"] = f"datamodules.{reader}"
    if "answerer" in config.get("method", {}):
        config["method"] = _llm_method(config["method"])
    flags: dict[str, Any] = {
        "control": bool(config["data"].get("shuffle_features") or config.get("method", {}).get("shuffle_selections"))
    }
    if description["kind"] == "train":
        flags["partial"] = bool(description.get("partial") or config["limit"] or config["trainer"]["max_steps"] > 0)
    flags["pretrained"] = list(filter(None, [config.get("model", {}).get("pretrained")]))
    inputs = {key: config[key] for key in ("programs", "scenes", "regions") if config.get(key)}
    return description | flags | {"config": config, "inputs": inputs}


def _llm_method(method: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had `direct` as PyramidCoder with no programs, and both kinds of `query` in every config."""
    answerer, captioner = method.pop("answerer"), method.pop("captioner")
    if method.pop("query") == "captions":
        own = {"_target_": "models.vision.captions.CaptionAnswerer", "llm": method["llm"]}
        models = {"vision": None, "captioner": captioner | own}
    else:
        models = {"vision": answerer}
    if method["coder"]["programs"] == 0:
        return {"_target_": "lightning_modules.direct.Direct", "scenes": method["scenes"], **models}
    return method | models | {"coder": method["coder"] | {"check_rephrasings": False}}
