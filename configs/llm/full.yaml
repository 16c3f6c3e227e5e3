_target_: models.llm.local.LocalLLM
name: Qwen/Qwen3-4B-Instruct-2507
chat: false
device: null
int8: null  # on a CPU with bf16; by default, for the models whose scores are known to hold
max_rows: 144
thinking_tokens: 4096
