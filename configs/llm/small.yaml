_target_: models.pyramidcoder.llm.LocalLLM
name: HuggingFaceTB/SmolLM2-135M-Instruct
download_size: 270 MB
