_target_: models.llm.local.LocalLLM
name: codellama/CodeLlama-7b-Python-hf
chat: false
device: null
int8: null  # on a CPU with bf16; by default, for the models whose scores are known to hold
max_rows: 144
thinking_tokens: 4096
