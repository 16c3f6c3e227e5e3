"""Reads the description of a run that an earlier release wrote."""

from typing import Any

from compvqa.config.trees import Tree

FORMAT = 3
"""Version 3 fingerprints files by their contents, and lists them in `basis.json`."""
FORMER_SPLIT = "has_former_split"
"""Marks a run on a user's file whose `train` and `val` were drawn from all its photos at once, unlike today's."""
_READERS = {
    "gqa": "datamodules.gqa.GQA",
    "toy": "datamodules.gqa.GQA",
    "vqav2": "datamodules.vqav2.VQAv2",
    "nlvr2": "datamodules.nlvr2.NLVR2",
    "custom": "datamodules.custom.Custom",
}
_MOVED_TARGETS = {
    "models.pyramidcoder.local_llm": "models.llm.local",
    "models.pyramidcoder.served_llm": "models.llm.served",
    "models.pyramidcoder.perception.blip.BlipAnswerer": "models.vision.blip.Blip",
    "models.pyramidcoder.perception": "models.vision",
}
"""How a `_target_` began in format 1, and how it begins today. The first that matches applies."""


def migrated(description: Tree) -> Tree:
    """Returns the description in today's format. `migrated_from` has the one in which it was written."""
    written_in = description["format"]
    if written_in == FORMAT:
        return description
    if written_in == 1:
        description = _from_format_1(description)
    is_own_file = description["config"].get("data", {}).get("_target_") == _READERS["custom"]
    return description | {"format": FORMAT, "migrated_from": written_in, FORMER_SPLIT: is_own_file}


def _from_format_1(description: Tree) -> Tree:
    """Returns the description with today's config, and with the facts that format 1 left to be read from that."""
    config = _with_todays_targets(description["config"])
    config["toy"] = description["toy"]
    if config["dataset"] in _READERS and config["data"]["_target_"].startswith("datamodules."):
        config["data"]["_target_"] = _READERS[config["dataset"]]
    if "answerer" in config.get("method", {}):
        config["method"] = _llm_method(config["method"])

    is_control = config["data"].get("shuffle_features") or config.get("method", {}).get("shuffle_selections")
    pretrained = config.get("model", {}).get("pretrained")
    facts = {
        "config": config,
        "control": bool(is_control),
        "pretrained": [pretrained] if pretrained else [],
        "inputs": {key: config[key] for key in ("programs", "scenes", "regions") if config.get(key)},
    }
    if description["kind"] == "train":
        facts["partial"] = bool(description.get("partial") or config["limit"] or config["trainer"]["max_steps"] > 0)
    return description | facts


def _with_todays_targets(node: Any) -> Any:
    """Returns a copy of a config node with each moved `_target_` renamed, and without the option `download_size`."""
    if isinstance(node, list):
        return [_with_todays_targets(item) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _with_todays_targets(value) for key, value in node.items() if key != "download_size"}
    for old, new in _MOVED_TARGETS.items():
        if copy.get("_target_", "").startswith(old):
            copy["_target_"] = new + copy["_target_"].removeprefix(old)
    return copy


def _llm_method(method: Tree) -> Tree:
    """Returns today's node for a method with an LLM.

    Format 1 had `direct` as PyramidCoder with no programs, and the models of both kinds of `query` in every config.
    """
    answerer = method.pop("answerer")
    captioner = method.pop("captioner")
    if method.pop("query") == "captions":
        captioner |= {"_target_": "models.vision.captions.CaptionAnswerer", "llm": method["llm"]}
        models = {"vision": None, "captioner": captioner}
    else:
        models = {"vision": answerer}
    if method["coder"]["programs"] == 0:
        return {"_target_": "lightning_modules.direct.Direct", "scenes": method["scenes"], **models}
    return method | models | {"coder": method["coder"] | {"check_rephrasings": False}}
