"""Graph R-CNN, with its batches and its detector's training."""

from lightning_modules.scene_parser.module import SceneParser

__all__ = ["SceneParser"]
