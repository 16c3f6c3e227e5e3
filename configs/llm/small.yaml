_target_: models.llm.local.LocalLLM
name: HuggingFaceTB/SmolLM2-135M-Instruct
chat: false
device: null
max_rows: 144
thinking_tokens: 4096
