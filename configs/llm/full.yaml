_target_: models.llm.local.LocalLLM
name: Qwen/Qwen3-4B-Instruct-2507
chat: false
device: null
max_rows: 144
thinking_tokens: 4096
