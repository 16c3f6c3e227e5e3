# Any OpenAI-compatible server that takes pictures. Your photos are sent to it.
_target_: models.vision.served.ServedVision
name: ???
url: http://localhost:8000/v1
key_variable: VISION_API_KEY  # the environment variable that holds the key, if the server wants one
several_images: true  # false puts two photos side by side
concurrency: 8
retries: 6
timeout: 120.0
thinking_tokens: 4096
extra: {}
