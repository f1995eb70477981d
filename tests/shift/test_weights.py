"""Density ratios against the closed form of a shifted normal."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from pape import PAPE
from pape.features.coding import FeatureCoding
from pape.shift.diagnostics import ShiftDetector

SHIFT = 0.7


@pytest.fixture(scope="module")
def shifted():
    rng = np.random.default_rng(0)
    reference, chunk = rng.normal(size=(20_000, 2)), rng.normal([SHIFT, 0], size=(8_000, 2))
    return reference, chunk, np.exp(SHIFT * reference[:, 0] - SHIFT**2 / 2)


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [("boosted", 0.2), ("logistic", 0.03), ("kliep", 0.03), (LinearDiscriminantAnalysis(), 0.03)],
)
def test_weights_approach_the_true_ratio(shifted, model, tolerance):
    reference, chunk, truth = shifted
    scores = np.linspace(0, 1, len(reference))
    weights = PAPE(density_ratio=model).fit(reference, scores > 0.5, scores).reference_weights(chunk)
    assert np.abs(1 - truth).mean() > 0.5  # what no weighting would score
    assert np.abs(weights - truth).mean() < tolerance


def test_raking_approaches_the_true_ratio_and_its_summaries(shifted):
    reference, chunk, truth = shifted
    shift = ShiftDetector(reference, FeatureCoding.learn(reference)).examine(chunk)
    assert np.abs(shift.weights - truth).mean() < 0.1
    assert shift.diagnostics.effective_sample_size == pytest.approx(20_000 * np.exp(-(SHIFT**2)), rel=0.1)
    assert shift.diagnostics.shift == pytest.approx(np.abs(truth - 1).mean() / 2, abs=0.02)
    assert list(shift.diagnostics.drivers) == ["0"]
