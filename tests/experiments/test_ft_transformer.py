import copy
import importlib
import subprocess
import sys

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from pape.errors import InputError, MissingDependencyError


@pytest.fixture
def tiny():
    pytest.importorskip("rtdl_revisiting_models")
    from pape.experiments.models.ft_transformer import FTTransformerClassifier

    def build(categorical=(True, False), **settings):
        defaults = {"n_blocks": 1, "n_heads": 2, "d_block": 32, "batch_size": 32, "max_epochs": 1}
        return FTTransformerClassifier(categorical, **defaults | settings)

    return build


def sample(rows, seed=0):
    """Either column alone gives an AUROC of about 0.84."""
    rng = np.random.default_rng(seed)
    code, number = rng.integers(2, size=rows), rng.normal(size=rows)
    return np.column_stack([code, 5e4 + 1e4 * number]), (2 * code - 1 + number > 0).astype(int)


@pytest.mark.slow
def test_learns_from_both_kinds_of_column(tiny):
    model = tiny(max_epochs=10).fit(*sample(800))
    X, y = sample(500, seed=1)
    probabilities = model.predict_proba(X)
    assert probabilities.shape == (500, 2)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert roc_auc_score(y, probabilities[:, 1]) > 0.95


def test_the_seed_alone_decides_the_result(tiny):
    import torch

    X, y = sample(100)
    state = torch.get_rng_state()
    first, again, other = (tiny(random_state=seed).fit(X, y).predict_proba(X) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_stops_early_and_keeps_the_best_epoch(tiny):
    X, _ = sample(80)
    noise = np.random.default_rng(1).integers(2, size=80)
    model = tiny(max_epochs=200, patience=2).fit(X, noise)
    best_epochs = int(np.argmin(model.validation_losses_)) + 1
    assert len(model.validation_losses_) == best_epochs + 2
    shorter = tiny(max_epochs=best_epochs).fit(X, noise)
    np.testing.assert_array_equal(model.predict_proba(X), shorter.predict_proba(X))


def test_missing_values_and_unseen_levels(tiny):
    X, y = sample(100)
    X[:5] = np.nan
    mean = np.nanmean(X[:, 1])
    rows = np.array([[np.nan, mean], [7, mean], [np.nan, np.nan], [1, mean]])
    scores = tiny().fit(X, y).predict_proba(rows)[:, 1]
    np.testing.assert_allclose(scores[:3], scores[0], atol=1e-6, equal_nan=False)
    assert abs(scores[3] - scores[0]) > 1e-4


@pytest.mark.parametrize("column", [0, 1])
def test_one_kind_of_column_is_enough(tiny, column):
    X, y = sample(60)
    model = tiny(categorical=[column == 0]).fit(X[:, [column]], y)
    assert np.isfinite(model.predict_proba(X[:, [column]])).all()


@pytest.mark.parametrize("n_heads", [1, 4])
def test_the_quicker_layers_give_the_librarys_outputs_and_gradients(n_heads):
    library = pytest.importorskip("rtdl_revisiting_models").FTTransformer
    import torch

    from pape.experiments.models.ft_layers import speed_up

    torch.manual_seed(0)
    settings = library.get_default_kwargs(2) | {"attention_n_heads": n_heads}
    plain = library(n_cont_features=3, cat_cardinalities=[], d_out=1, **settings).eval()
    for parameter in plain.parameters():  # The biases start at 0.
        parameter.data += 0.1 * torch.randn_like(parameter)
    quick = copy.deepcopy(plain)
    speed_up(quick.backbone, n_heads, torch.device("cpu"))
    x = torch.randn(20, 3, requires_grad=True)
    outputs = [network.eval()(x, None) for network in (plain, quick)]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(output.sum(), x) for output in outputs))


def test_dropout_keeps_its_share_and_the_mean(tiny):
    import torch

    from pape.experiments.models.ft_layers import PackedDropout

    torch.manual_seed(0)
    dropped = PackedDropout(0.2)(torch.ones(50_001, 4))
    assert dropped.unique().tolist() == [0, 1.25]
    assert dropped.mean(dim=0).tolist() == pytest.approx([1] * 4, abs=0.01)


def test_scores_keep_their_resolution_in_mixed_precision(tiny):
    X, y = sample(2_000)
    assert len(np.unique(tiny().fit(X[:100], y[:100]).predict_proba(X)[:, 1].astype(np.float32))) > 1_000


def test_bad_input(tiny):
    X, y = sample(60)
    with pytest.raises(NotFittedError):
        tiny().predict_proba(X)
    with pytest.raises(InputError, match="flags"):
        tiny(categorical=[True]).fit(X, y)
    with pytest.raises(InputError, match="a 0 or a 1"):
        tiny().fit(X, y + 1)
    with pytest.raises(InputError, match="validation_share"):
        tiny(validation_share=0).fit(X, y)


def test_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rtdl_revisiting_models", None)
    monkeypatch.delitem(sys.modules, "pape.experiments.models.ft_transformer", raising=False)
    with pytest.raises(MissingDependencyError, match=r'pip install "\.\[torch\]"'):
        importlib.import_module("pape.experiments.models.ft_transformer")


def test_planning_a_run_of_it_does_not_load_torch(tmp_path):
    script = (
        "import sys; from pape.experiments.cli import main; "
        "sys.exit(main(['models=[ft_transformer]', 'dry_run=true']) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
