_target_: models.pyramidcoder.local_llm.LocalLLM
name: bigcode/starcoderbase
download_size: 64 GB
chat: false
device: null
max_rows: 144
