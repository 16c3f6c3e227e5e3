_target_: models.llm.local.LocalLLM
name: codellama/CodeLlama-7b-Python-hf
download_size: 13 GB
chat: false
device: null
max_rows: 144
