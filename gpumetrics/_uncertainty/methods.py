"""The one place that chooses a method, for an interval and for a paired test."""

import math
from collections.abc import Callable

import numpy as np

from gpumetrics._metrics.arrays import Value, number
from gpumetrics._metrics.catalogue import ROC_AUC
from gpumetrics._metrics.metric import METRICS, Proportion
from gpumetrics._uncertainty import formulas
from gpumetrics._uncertainty.bootstrap import bootstrap
from gpumetrics._uncertainty.design import Moments
from gpumetrics._uncertainty.fits import Fit, within
from gpumetrics._uncertainty.formulas import ROUNDING, UNDEFINED, Bounds
from gpumetrics._uncertainty.ratios import BAYESIAN, RatioFit
from gpumetrics._uncertainty.resampling import Resampling, percentiles
from gpumetrics._uncertainty.results import Estimate, joined
from gpumetrics._uncertainty.smooth import SmoothFit

_BINOMIAL: dict[str, Callable[[Value, Value, float], Bounds]] = {
    "modified-wilson": formulas.modified_wilson,
    "wilson": formulas.wilson,
    "clopper-pearson": formulas.clopper_pearson,
}
INTERVALS = (*_BINOMIAL, SmoothFit.method, BAYESIAN, "delong", "bootstrap")
MOVER = "paired-mover"
TESTS = MOVER, "mcnemar", "delong", "bootstrap"


class Methods:
    """The caller's level, resamples and method. `asked` is one of `known`, or None by default."""

    def __init__(
        self,
        level: float,
        resampling: Resampling,
        asked: str | None = None,
        known: tuple[str, ...] = INTERVALS,
    ) -> None:
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
        if asked is not None and asked not in known:
            names = ", ".join(map(repr, known))
            raise ValueError(f"method must be None or one of {names}, not {asked!r}.")
        self.level, self.resampling, self._asked = float(level), resampling, asked

    @property
    def resamples_rows(self) -> bool:
        return self._asked == "bootstrap"

    def estimate(self, fit: Fit) -> Estimate:
        """The value and its interval. The default replaces a method that gives no width."""
        method, value, metric = self._chosen(fit, fit.method), fit.value, fit.metric
        is_defined = np.isfinite(value) if isinstance(fit, SmoothFit) else ~np.isnan(value)
        if not is_defined.any():
            return Estimate(value, value, value, method, self.level)
        with np.errstate(all="ignore" if np.ndim(value) else None):  # some may be undefined
            bounds = UNDEFINED if method == fit.method else self._by_name(fit, method)
            is_default = is_defined & ~has_width(bounds, fit)
            if is_default.any():
                default = within(metric, value, fit.bounds(self.level))
                bounds = (
                    np.where(is_default, default[0], bounds[0]),
                    np.where(is_default, default[1], bounds[1]),
                )
        low, high = (
            number(np.where(is_defined, np.clip(bound, metric.lowest, metric.highest), value))
            for bound in bounds
        )
        names = [method] * (not is_default.all()) + [fit.method] * bool(is_default.any())
        return Estimate(value, low, high, joined(names), self.level)

    def test_for(self, fit: Fit) -> str:
        """The name of the paired test to use."""
        is_mcnemar = _is_accuracy(fit) and fit.model.design.is_plain
        return self._chosen(fit, "mcnemar" if is_mcnemar else MOVER)

    def _chosen(self, fit: Fit, default: str) -> str:
        asked, design = self._asked, fit.model.design
        if asked is None or asked in (default, "bootstrap", MOVER):
            return asked or default
        is_proportion = isinstance(fit, RatioFit) and isinstance(fit.metric, Proportion)
        suits = {"delong": fit.metric is ROC_AUC, "mcnemar": _is_accuracy(fit)}
        if not suits.get(asked, asked in _BINOMIAL and is_proportion):
            raise ValueError(
                f"method={asked!r} does not suit {fit.metric.name} here. Leave method out for "
                f"{default!r}, or pass 'bootstrap'."
            )
        if design.clusters is not None:
            return default
        if design.is_weighted:
            raise ValueError(
                f"method={asked!r} assumes rows of equal weight. With sample_weight, leave method "
                "out. If the weights count equal rows, pass them as frequency."
            )
        return asked

    def _by_name(self, fit: Fit, method: str) -> Bounds:
        if method == "bootstrap":
            return percentiles(bootstrap(fit, self.resampling), self.level)
        if method == "delong":
            error = delong_error(fit, fit.moments)
            return formulas.symmetric(fit.value, error, formulas.z_for(self.level))
        assert isinstance(fit, RatioFit)
        return _BINOMIAL[method](*fit.hits_and_trials(), self.level)


def _is_accuracy(fit: Fit) -> bool:
    return isinstance(fit, RatioFit) and fit.metric is METRICS["accuracy"]


def has_width(bounds: Bounds, fit: Fit) -> Value:
    """Whether it exceeds rounding. A textbook's method has none on a sample with no spread."""
    return bounds[1] - bounds[0] > ROUNDING * abs(np.where(np.isfinite(fit.value), fit.value, 0))


def delong_error(fit: Fit, moments: Moments) -> Value:
    """The root of the sum, over both classes, of the placements' sample variance over n."""
    design = fit.model.design
    error = np.sqrt(design.variance(moments).value)
    return number(np.where(design.totals.min(axis=-1) > 1, error, math.nan))
