_target_: models.pyramidcoder.llm.LocalLLM
name: Qwen/Qwen2.5-Coder-7B
download_size: 15 GB
