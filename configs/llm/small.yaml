_target_: models.llm.local.LocalLLM
name: HuggingFaceTB/SmolLM2-135M-Instruct
download_size: 270 MB
chat: false
device: null
max_rows: 144
