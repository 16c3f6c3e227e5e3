_target_: models.llm.local.LocalLLM
name: Qwen/Qwen2.5-Coder-7B
download_size: 15 GB
chat: false
device: null
max_rows: 144
