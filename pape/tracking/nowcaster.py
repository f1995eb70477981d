"""Nowcasting: reading a chunk's labels so far against earlier ones' delays (Höhle and an der Heiden, 2014)."""

from collections.abc import Iterator

import numpy as np

from pape.base.arrays import Floats
from pape.base.notices import Notice, NoticeKind
from pape.learners.tilts import ClassTilt, QuadraticLogLikelihood, Tilt
from pape.metrics.rows import every_class
from pape.problems.problem import Problem
from pape.shift.label_coverage import LabelCoverage
from pape.tracking.checkpoints import Checkpoint, Evidence
from pape.tracking.delays import COMPLETE, Cohort, Delays, Hazards, rows_by_group
from pape.tracking.filter_bank import Nuisance, Regime
from pape.tracking.observation_models import DelayedLabels, FairLabels
from pape.tracking.observer import Labelled, Observed, Observer

# The log-hazards are steady, noisy or changing fast. Set on the city hotel, and on the tuning streams.
_REGIMES = (Regime(0.6, 0.0, 0.005, 0.01), Regime(0.3, 0.05, 0.03, 0.3), Regime(0.1, 0.3, 0.3, 0.2))
_AR_COEFFICIENT, _SWITCHING_RATE = 0.93, 0.05
# The likelihood is expanded at the mode under the predicted level, with these SDs added for the chunk's own tilt and
# log-hazards. Set by hand.
_TILT_SD, _LOG_HAZARD_SD = 0.3, 0.05
_BATCH_ROWS, _MIN_BATCHES = 100, 40  # for the dispersion. Set on the same data.
# Delays are unexpected if a log-hazard is this far off, beyond two standard errors; or if none of this many labels
# has come. Both were set by hand.
_MAX_LOG_HAZARD, _MAX_ABSENT_LABELS = 1.2, 15
# A class's mean delay has changed if it moved by this factor and these standard errors, on this many rows. By hand.
_CHANGED_RATIO, _CHANGED_SES, _CHANGED_ROWS = 1.5, 4, 30

UNEXPECTED_DELAYS = NoticeKind(
    "delays_changed",
    "Labels are not arriving as earlier ones did: {labelled:,} have come, where about {expected:,.0f} were expected. "
    "They only bound the estimates. Check that every label so far was given.",
)
_CHANGED_DELAYS = NoticeKind(
    "delays_changed",
    "Reporting has become {side}: some labels took {ratio:.1f} times as long as in the reference. At first that "
    "looks like a change in the outcomes, so trust the latest estimates less.",
)


class Nowcaster(Observer):
    """θ gains the log-hazards of `DelayedLabels`, which are relative to the life table before the chunk."""

    _tilt: ClassTilt

    def __init__(self, problem: Problem, tilt: Tilt, coverage: LabelCoverage, reference: Labelled) -> None:
        super().__init__(problem, tilt, coverage)
        label_free, labels, timing, _ = reference
        assert timing is not None
        self._delays = Delays(label_free.rows, timing, labels.astype(int), len(problem.classes))
        self._dispersion = _dispersion(self._terms(reference, reference.known), label_free.expected)
        self.life_table = self._delays.reference_table
        variances = np.append(0, self._dispersion / rows_by_group(self.life_table).clip(1))
        self.nuisance = Nuisance(variances, _REGIMES, _AR_COEFFICIENT, _SWITCHING_RATE)
        self.size += len(variances)
        self._own_covariance = np.diag(
            np.repeat([_TILT_SD, _LOG_HAZARD_SD], [tilt.size, len(variances)]) ** 2
        )

    def reference_likelihood(self, block: Labelled) -> QuadraticLogLikelihood:
        model = self._delayed_model(block, self._delays.hazards(self.life_table, self._cohort(block), np.inf))
        mode, _ = model.mode(np.zeros(self.size), np.eye(self.size) / _TILT_SD**2)
        return model.likelihood_near(mode)

    def observe(self, chunk: Labelled, before: Checkpoint) -> Observed:
        cohort = self._cohort(chunk)
        hazards = self._delays.hazards(before.life_table, cohort, chunk.as_of)
        completeness = -np.expm1(-hazards.so_far)
        # Rows that come in groups also wait in groups. The square was set on the city hotel.
        missed, region = self._find_region(chunk, before, completeness, self._dispersion**2)
        can_come = ~region.rows if region else np.ones(len(chunk.labels), dtype=bool)
        hazards.so_far[~can_come] = 0  # Their silence says nothing.
        delayed = self._delayed_model(chunk, hazards)

        known = chunk.known
        n_expected = (every_class(chunk.label_free.expected) * completeness)[can_come].sum()
        is_unexpected = _is_unexpected(delayed, len(cohort.reported), n_expected)
        is_complete = self._delays.clock.is_complete(
            cohort.timing.take(can_come), known[can_come], chunk.as_of
        )
        is_set_aside = is_unexpected and known.sum() < COMPLETE * can_come.sum()
        fair = known if is_complete and not is_set_aside else known & np.isnan(cohort.timing.label_time)
        notices = list(self._changed_delays(cohort, is_complete))
        if is_set_aside:
            notices.append(UNEXPECTED_DELAYS(labelled=int(known.sum()), expected=float(n_expected)))

        model: FairLabels = delayed
        if is_unexpected:
            model = self._fair_model(chunk, fair)
            likelihood = model.likelihood() or self.no_evidence.likelihood
            pending = self._left_over(chunk)
        else:
            mode, _ = delayed.mode(
                before.level.mean, np.linalg.inv(before.level.covariance + self._own_covariance)
            )
            likelihood = delayed.likelihood_near(mode)
            pending = every_class(delayed.expected(mode))
        counts = self._delays.count(cohort, chunk.as_of, pending * (can_come & ~known)[:, None])
        return Observed(
            model, fair, region, Evidence(likelihood, 0.0, missed, counts, 1.0 * is_unexpected), notices
        )

    def _cohort(self, chunk: Labelled) -> Cohort:
        assert chunk.timing is not None
        return self._delays.cohort(chunk.label_free.rows, chunk.timing, chunk.labels)

    def _delayed_model(self, chunk: Labelled, hazards: Hazards) -> DelayedLabels:
        terms = self._terms(chunk, chunk.known)
        groups = self._delays.groups
        return DelayedLabels(
            self._tilt, chunk.label_free, chunk.known, terms, hazards, groups, self._dispersion
        )

    def _left_over(self, chunk: Labelled) -> Floats:
        """Each row's class probabilities, scaled so that the unlabelled rows and the labels add up to the forecast."""
        forecast = every_class(chunk.label_free.expected)
        labels = chunk.labels[chunk.known].astype(int)
        reported = np.bincount(labels, minlength=forecast.shape[1])[: forecast.shape[1]]
        left = (forecast.sum(axis=0) - reported).clip(1e-9)
        pending = forecast * left / forecast[~chunk.known].sum(axis=0).clip(1e-9)
        return pending / pending.sum(axis=1, keepdims=True)

    def _changed_delays(self, cohort: Cohort, is_complete: bool) -> Iterator[Notice]:
        """Until a chunk is complete, its labels are the quick ones. So before that, only a slower pace can show."""
        for ratio, standard_error, count in self._delays.relative_delays(cohort):
            is_clear = abs(ratio - 1) > _CHANGED_SES * standard_error * np.sqrt(self._dispersion)
            is_large = ratio > _CHANGED_RATIO or (ratio < 1 / _CHANGED_RATIO and is_complete)
            if is_clear and is_large and count >= _CHANGED_ROWS:
                yield _CHANGED_DELAYS(side="slower" if ratio > 1 else "faster", ratio=float(ratio))
                return


def _is_unexpected(model: DelayedLabels, n_reported: int, n_expected: float) -> bool:
    """Whether the labels so far are beyond what a factor on the hazards can be trusted to explain."""
    if not n_reported:
        return bool(n_expected > _MAX_ABSENT_LABELS)
    log_hazards, standard_errors = model.log_hazards()
    return bool((np.abs(log_hazards) - 2 * standard_errors > _MAX_LOG_HAZARD).any())


def _dispersion(terms: Floats, expected: Floats) -> float:
    """How much more neighbouring rows' labels vary together than independent ones would, as when a group books.

    It is from the differences between successive batch means, which a slow drift does not enter, less one SE.
    """
    starts = np.arange(0, len(terms), int(np.clip(len(terms) / _MIN_BATCHES, 1, _BATCH_ROWS)))
    residuals = np.add.reduceat(terms - expected, starts)
    variances = np.add.reduceat(expected * (1 - expected), starts)
    ratio = (np.diff(residuals, axis=0) ** 2).sum() / (variances[1:] + variances[:-1]).sum().clip(1e-9)
    return max(1.0, ratio - np.sqrt(3 / len(starts)))
