# Any OpenAI-compatible server: vLLM, SGLang, llama.cpp, `transformers serve`.
_target_: models.llm.served.ServedLLM
name: ???
url: http://localhost:8000/v1
key_variable: LLM_API_KEY  # the environment variable that holds the key, if the server wants one
chat: true
concurrency: 8
retries: 6
timeout: 120.0
thinking_tokens: 4096  # added to each limit, for a model that thinks though it is asked not to
extra: {}  # more fields of each request, as +llm.extra.top_p=0.9
