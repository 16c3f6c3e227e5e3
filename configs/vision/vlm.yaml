# Any image-text-to-text model of transformers.
_target_: models.vision.vlm.VisionLanguageModel
name: ${size.vlm}
device: null
cache_gigabytes: 10.0  # the disk space for photos' encodings; 0 keeps none
processor: {}  # its options, as +vision.processor.do_image_splitting=false
several_images: true  # false puts two photos side by side
thinking_tokens: 4096
