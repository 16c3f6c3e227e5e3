"""Stock models with random weights, saved as the hub would serve them."""

import string

import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

WORD_PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "?", *string.ascii_lowercase]
WORD_PIECES += [f"##{letter}" for letter in string.ascii_lowercase]
LAYERS = {"hidden_size": 32, "num_attention_heads": 4, "intermediate_size": 48}


def bert_tokenizer():
    return transformers.BertTokenizer(vocab={piece: index for index, piece in enumerate(WORD_PIECES)})


def lxmert_config(**changes):
    sizes = {"l_layers": 2, "r_layers": 2, "x_layers": 2, "visual_feat_dim": 432, "num_qa_labels": 4}
    return transformers.LxmertConfig(**LAYERS | sizes | {"vocab_size": len(WORD_PIECES)} | changes)


def save(folder, model, *companions):
    for part in (model, *companions):
        part.save_pretrained(folder)
    return str(folder)


def save_lxmert(folder, kind=transformers.LxmertForPreTraining):
    torch.manual_seed(0)
    return save(folder, kind(lxmert_config()), bert_tokenizer())


def byte_tokenizer():
    alphabet = ["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>")


def save_llm(folder, family="llama", **changes):
    tokenizer = byte_tokenizer()
    config = transformers.AutoConfig.for_model(
        family,
        **LAYERS,
        vocab_size=len(tokenizer),
        num_hidden_layers=2,
        num_key_value_heads=2,
        initializer_range=0.3,
        bos_token_id=0,
        eos_token_id=0,
        **{"max_position_embeddings": 8192} | changes,
    )
    torch.manual_seed(0)
    tokenizer.chat_template = (
        "{% for m in messages %}[{{ m.role }}]{{ m.content }}<end>{% endfor %}"
        "{% if add_generation_prompt %}[assistant]{% endif %}"
    )
    return save(folder, transformers.AutoModelForCausalLM.from_config(config), tokenizer)


def save_encoder(folder):
    torch.manual_seed(0)
    config = transformers.BertConfig(**LAYERS, vocab_size=len(WORD_PIECES), num_hidden_layers=1)
    return save(folder, transformers.BertModel(config), bert_tokenizer())


def save_blip(folder, kind=transformers.BlipForQuestionAnswering, text_layers=1):
    special = {"vocab_size": len(WORD_PIECES), "bos_token_id": 4, "sep_token_id": 3, "eos_token_id": 3}
    layers = LAYERS | {"num_hidden_layers": 1, "initializer_range": 0.5}
    config = transformers.BlipConfig(
        text_config=layers | special | {"num_hidden_layers": text_layers},
        vision_config=layers | {"image_size": 32, "patch_size": 8},
        initializer_range=0.5,
    )
    torch.manual_seed(2)
    images = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    return save(folder, kind(config), transformers.BlipProcessor(images, bert_tokenizer()))


_DETECTOR = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "num_queries": 5,
}
_SIZE = {"shortest_edge": 96, "longest_edge": 128}


def save_detr(folder):
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], out_features=["stage2"])
    config = transformers.DetrConfig(**_DETECTOR, backbone_config=backbone, id2label={0: "person"})
    torch.manual_seed(0)
    return save(folder, transformers.DetrForObjectDetection(config), transformers.DetrImageProcessor(size=_SIZE))


def save_grounding_dino(folder):
    backbone = transformers.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[2, 3, 4]
    )
    text = {"model_type": "bert", "vocab_size": len(WORD_PIECES), "num_hidden_layers": 1} | LAYERS
    config = transformers.GroundingDinoConfig(**_DETECTOR, backbone_config=backbone, text_config=text)
    torch.manual_seed(0)
    processor = transformers.GroundingDinoProcessor(
        transformers.GroundingDinoImageProcessor(size=_SIZE), bert_tokenizer()
    )
    return save(folder, transformers.GroundingDinoForObjectDetection(config), processor)


def real(name):
    """A model of the hub, for the few tests that need real weights."""
    try:
        hf_hub_download(name, "model.safetensors")
    except Exception as error:
        pytest.skip(f"needs {name}, which cannot be downloaded: {type(error).__name__}")
    return name


def save_vlm(folder, family):
    marks = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]
    (tokenizer := byte_tokenizer()).add_special_tokens({"additional_special_tokens": marks, "pad_token": "<end>"})
    start, image, end, video = tokenizer.convert_tokens_to_ids(marks)
    text = LAYERS | {"vocab_size": len(tokenizer), "num_hidden_layers": 2, "num_key_value_heads": 2, "head_dim": 8}
    text |= {"initializer_range": 0.3, "bos_token_id": 0, "eos_token_id": 0}
    template = (
        "{% for m in messages %}[{{ m.role }}]{% for part in m.content %}{% if part.type == 'text' %}{{ part.text }}"
        "{% else %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}{% endfor %}"
        "{% if m.role == 'assistant' %}<end>\n{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}[assistant]{% endif %}"
    )
    if family == "llava":
        vision = LAYERS | {"model_type": "clip_vision_model", "num_hidden_layers": 2, "image_size": 32, "patch_size": 8}
        config = transformers.LlavaConfig(text_config=text, vision_config=vision, image_token_index=image)
        images = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
        options = {"patch_size": 8, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
        processor = transformers.LlavaProcessor(
            images, tokenizer, image_token=marks[1], chat_template=template, **options
        )
    elif family == "idefics3":  # SmolVLM's architecture, here with photos split into tiles
        images = transformers.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
        template = template.replace("".join(marks[:3]), "<image>")
        processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=template)
        config = transformers.Idefics3Config(
            text_config=text | {"model_type": "llama", "vocab_size": len(tokenizer)},
            vision_config=LAYERS | {"num_hidden_layers": 1, "image_size": 32, "patch_size": 8},
            image_token_id=processor.image_token_id,
            pad_token_id=0,
        )
    else:
        text["rope_parameters"] = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
        vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
        ids = {
            "image_token_id": image,
            "video_token_id": video,
            "vision_start_token_id": start,
            "vision_end_token_id": end,
        }
        config = transformers.Qwen3VLConfig(
            text_config=text, vision_config=vision | {"deepstack_visual_indexes": [0]}, **ids
        )
        images = transformers.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 1024, "longest_edge": 16384})
        processor = transformers.Qwen3VLProcessor(
            images, tokenizer, transformers.Qwen3VLVideoProcessor(), chat_template=template
        )
    torch.manual_seed(0)
    return save(folder, transformers.AutoModelForImageTextToText.from_config(config), processor)


def save_siglip(folder):
    layers = LAYERS | {"num_hidden_layers": 1}
    text = {"vocab_size": len(WORD_PIECES), "max_position_embeddings": 16, "bos_token_id": 2, "eos_token_id": 3}
    config = transformers.SiglipConfig(
        text_config=layers | text, vision_config=layers | {"image_size": 32, "patch_size": 8}
    )
    torch.manual_seed(0)
    model = transformers.SiglipModel(config)
    model.logit_scale.data.fill_(2.0)
    model.logit_bias.data.fill_(-3.0)
    images = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
    return save(folder, model, transformers.SiglipProcessor(images, bert_tokenizer()))


def save_owl(folder, family="owlvit"):
    layers, prefix = LAYERS | {"num_hidden_layers": 1}, {"owlvit": "OwlViT", "owlv2": "Owlv2"}[family]
    text = layers | {"vocab_size": len(WORD_PIECES), "max_position_embeddings": 16}
    config = transformers.AutoConfig.for_model(
        family, text_config=text, vision_config=layers | {"image_size": 64, "patch_size": 16}, projection_dim=32
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForZeroShotObjectDetection.from_config(config)
    for weights in (*model.box_head.parameters(), *model.class_head.parameters()):
        weights.data.normal_(std=0.05)
    (tokenizer := bert_tokenizer()).model_max_length = 16
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    tokenizer.init_kwargs["model_input_names"] = tokenizer.model_input_names
    images = getattr(transformers, f"{prefix}ImageProcessor")(size={"height": 64, "width": 64})
    return save(folder, model, getattr(transformers, f"{prefix}Processor")(images, tokenizer))
