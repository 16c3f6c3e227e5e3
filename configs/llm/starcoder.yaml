_target_: models.llm.local.LocalLLM
name: bigcode/starcoderbase
download_size: 64 GB
chat: false
device: null
max_rows: 144
