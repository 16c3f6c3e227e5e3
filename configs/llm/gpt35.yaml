# The paper's model, which OpenAI has retired. llm=openai is a current one.
defaults:
  - served
  - _self_

name: gpt-3.5-turbo
url: https://api.openai.com/v1
key_variable: OPENAI_API_KEY
