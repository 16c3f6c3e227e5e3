_target_: models.llm.local.LocalLLM
name: bigcode/starcoderbase
chat: false
device: null
max_rows: 144
thinking_tokens: 4096
