"""The checks that a benchmark's two sides computed the same thing. Each raises `AssertionError` when they did not."""

from collections.abc import Sequence
from statistics import fmean

from torch import Tensor

FP32_ERROR = 1e-3
"""The relative error that another order of sums may cause."""
ROUNDING_FACTOR = 3


def share_equal(ours: Sequence[object], theirs: Sequence[object]) -> float:
    return fmean(one == other for one, other in zip(ours, theirs, strict=True))


def require_equal(what: str, ours: Sequence[object], theirs: Sequence[object], least: float = 1.0) -> float:
    """Returns the share of results that are equal, and fails if that is below `least`."""
    share = share_equal(ours, theirs)
    assert share >= least, f"the {what} differ: only {share:.0%} are the same"
    return round(share, 3)


def _largest_error(logits: Tensor, exact: Tensor) -> float:
    errors = (logits.float() - exact).norm(dim=-1) / exact.norm(dim=-1)
    return errors.max().item()


def require_as_exact(ours: Tensor, stock: Tensor, exact: Tensor) -> dict[str, float]:
    """Returns each side's largest relative error, and fails if ours is well above the stock layers' own.

    All three are logits, [rows, classes]. `ours` and `stock` have the precision that is timed, and `exact` is from the
    stock layers in fp32. No fixed tolerance would do, since rounding grows with a model's depth.
    """
    error = _largest_error(ours, exact)
    stock_error = _largest_error(stock, exact)
    limit = ROUNDING_FACTOR * stock_error + FP32_ERROR
    assert error <= limit, (
        f"the logits differ: the error is {error:.2g}, and that of the stock layers {stock_error:.2g}"
    )
    return {"error": round(error, 6), "baseline_error": round(stock_error, 6)}
