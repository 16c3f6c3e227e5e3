"""The symbolic executor: soft logic over a scene graph."""

from vqa_core.executor.prior import AnswerPrior
from vqa_core.executor.run import Execution, Executor

__all__ = ["AnswerPrior", "Execution", "Executor"]
