defaults:
  - served
  - _self_

name: gpt-5.4-mini
url: https://api.openai.com/v1
key_variable: OPENAI_API_KEY
