_target_: models.llm.local.LocalLLM
name: codellama/CodeLlama-7b-Python-hf
chat: false
device: null
max_rows: 144
thinking_tokens: 4096
