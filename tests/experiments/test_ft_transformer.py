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
    pytest.importorskip("torch")
    from pape.experiments.models.ft_transformer import FTTransformerClassifier

    def build(categorical=(True, False), **settings):
        defaults = {"n_blocks": 1, "n_heads": 2, "batch_size": 32, "max_epochs": 1}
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
    model = tiny(max_epochs=200, patience=2, min_gain=0).fit(X, noise)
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


def test_the_defaults_are_the_papers_network_and_training(tiny):
    """PyTorch Tabular 1.1.0 uses 90,484 parameters on the authors' Alaska file: 14 categories and one number."""
    from pape.experiments.models.ft_transformer import FTTransformerClassifier

    n_levels = [25, 5, 18, 2, 9, 5, 4, 5, 4, 2, 2, 2, 3, 2]
    X = np.column_stack([np.arange(50) % count for count in [*n_levels, 50]]).astype(float)
    model = FTTransformerClassifier([True] * 14 + [False], max_epochs=1).fit(X, np.arange(50) % 2)
    assert sum(parameter.numel() for parameter in model.network_.parameters()) == 90_484
    assert (model.learning_rate, model.min_gain, model.hardware_["precision"]) == (0.001, 0.001, "float32")


@pytest.mark.parametrize(
    ("losses", "since"),
    [([0.5], 0), ([0.5, 0.4995, 0.4992], 2), ([0.5, 0.4995, 0.4989], 0), ([0.5, 0.4, 0.6], 1)],
)
def test_small_gains_add_up_to_one(tiny, losses, since):
    from pape.experiments.models.ft_transformer import epochs_since_gain

    assert epochs_since_gain(losses, 0.001) == since


@pytest.mark.parametrize("n_heads", [1, 4])
def test_the_network_is_the_textbook_one_with_its_outputs_and_gradients(tiny, n_heads):
    import torch
    from torch.nn.functional import gelu, scaled_dot_product_attention

    from pape.experiments.models.ft_network import FTTransformer

    def textbook(numbers, codes):
        tokens = network.tokenizer(numbers, codes)
        for block in network.blocks:
            layers = block.attention.query, block.attention.key, block.attention.value
            heads = (layer(tokens).unflatten(-1, (n_heads, 32)).transpose(1, 2) for layer in layers)
            attended = block.attention.output(scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
            fed = block.down(gelu(block.gate(attended)) * block.up(attended))
            tokens = block.second_norm(block.first_norm(tokens + attended) + fed)
        return network.head(tokens[:, -1])

    torch.manual_seed(0)
    network = FTTransformer(2, [3, 4], 32, 2, n_heads).double().eval()
    inputs = torch.randn(20, 2).double(), torch.randint(3, (20, 2))
    outputs = [forward(*inputs) for forward in (network, textbook)]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sum(), [*network.parameters()]) for each in outputs)
    )


def test_a_last_batch_of_one_row_is_left_out(tiny):
    X, y = sample(44)
    assert np.isfinite(tiny().fit(X, y).predict_proba(X)).all()


def test_dropout_keeps_its_share_and_the_mean(tiny):
    import torch

    from pape.experiments.models.ft_network import Dropout

    torch.manual_seed(0)
    dropped = Dropout(0.2)(torch.ones(50_001, 4))
    assert dropped.unique().tolist() == [0, 1.25]
    assert dropped.mean(dim=0).tolist() == pytest.approx([1] * 4, abs=0.01)


def test_scores_keep_their_resolution_in_mixed_precision(tiny):
    X, y = sample(2_000)
    model = tiny(mixed_precision=True).fit(X[:100], y[:100])
    assert model.hardware_ == {"device": "cpu", "precision": "bfloat16"}
    assert len(np.unique(model.predict_proba(X)[:, 1].astype(np.float32))) > 1_000


@pytest.fixture
def gpu(tiny):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.cuda


def test_a_replayed_graph_trains_as_plain_steps_do(tiny, gpu, monkeypatch):
    from pape.experiments.models import ft_network, ft_transformer

    monkeypatch.setattr(ft_network, "_DROPOUT", 0)
    X, y = sample(300)

    def scores(device):
        return tiny(max_epochs=4, device=device).fit(X, y).predict_proba(X)

    replayed = scores("cuda")
    np.testing.assert_allclose(replayed, scores("cpu"), atol=1e-3)
    monkeypatch.setattr(ft_transformer, "graphed", lambda step: step)
    np.testing.assert_allclose(replayed, scores("cuda"), atol=1e-6)


@pytest.mark.parametrize("mixed_precision", [False, True])
def test_training_on_a_gpu_repeats(tiny, gpu, mixed_precision):
    X, y = sample(5_000)
    settings = {"max_epochs": 3, "batch_size": 2_048, "device": "cuda", "mixed_precision": mixed_precision}
    np.testing.assert_array_equal(*(tiny(**settings).fit(X, y).predict_proba(X) for _ in range(2)))


def test_a_gpu_that_runs_out_of_memory_says_so_and_trains_the_next_model(tiny, gpu):
    X, y = sample(40_000)
    outcomes = set()
    try:
        for megabytes in range(50, 1_000, 50):  # so that it runs out at every point, the capture among them
            gpu.empty_cache()
            gpu.set_per_process_memory_fraction(megabytes * 1e6 / gpu.mem_get_info()[1])
            try:
                tiny(batch_size=10_000, n_blocks=3, max_epochs=2, device="cuda").fit(X, y)
                outcomes.add("trained")
            except InputError as error:
                outcomes.add(str(error).partition(".")[0])
    finally:
        gpu.set_per_process_memory_fraction(1.0)
    assert outcomes == {"The GPU cuda ran out of memory", "trained"}


def test_a_run_records_the_hardware_and_refuses_a_gpu_that_is_not_there(tiny, bench, capsys):
    sweep = ["models=[ft_transformer]", "methods=[test_set]", "model.ft_transformer.max_epochs=1"]
    training = bench(*sweep, "model.ft_transformer.device=cpu").manifest["trainings"]["rows/ft_transformer/0"]
    assert (training["device"], training["precision"]) == ("cpu", "float32")
    bench(*sweep)
    assert "Computed nothing" in capsys.readouterr().out
    for device in ("cuda:99", "gpu"):
        bench(*sweep, "seed=1", f"model.ft_transformer.device={device}", status=2)
        assert "model.ft_transformer.device" in capsys.readouterr().err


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
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "pape.experiments.models.ft_transformer", raising=False)
    with pytest.raises(MissingDependencyError, match=r'pip install "\.\[torch\]"'):
        importlib.import_module("pape.experiments.models.ft_transformer")


def test_planning_a_run_of_it_does_not_load_torch(tmp_path):
    script = (
        "import sys; from pape.experiments.cli import main; "
        "sys.exit(main(['models=[ft_transformer]', 'dry_run=true']) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
