"""Our FT-Transformer against a plain loop over the same library's model, and against the authors' scores.

    python benchmarks/ft_transformer.py employment_ak.parquet

The table is the authors' Alaska file. Both models train on its training rows, with the same validation rows and
stopping rule, on one thread.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from rtdl_revisiting_models import FTTransformer
from sklearn.metrics import accuracy_score, roc_auc_score
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

from pape.experiments.models.ft_transformer import FTTransformerClassifier


def plain_losses(X: np.ndarray, y: np.ndarray, like: FTTransformerClassifier) -> Iterator[float]:
    """Each epoch's validation loss. From the same seed, it starts with the same weights and split."""
    torch.manual_seed(like.random_state)
    settings = FTTransformer.get_default_kwargs(3) | {"attention_n_heads": 4}
    model = FTTransformer(
        n_cont_features=1, cat_cardinalities=list(map(int, like.n_levels_ + 1)), d_out=1, **settings
    )
    optimizer = model.make_default_optimizer()
    numbers, codes = like._encode(X)
    labels = torch.tensor(y, dtype=torch.float32)
    validation, training = torch.randperm(len(y)).tensor_split([round(len(y) / 4)])
    while True:
        model.train()
        for batch in training[torch.randperm(len(training))].split(512):
            optimizer.zero_grad()
            log_loss(model(numbers[batch], codes[batch]).squeeze(1), labels[batch]).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            logits = torch.cat([model(numbers[batch], codes[batch]) for batch in validation.split(512)])
        yield log_loss(logits.squeeze(1), labels[validation]).item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows = pd.read_parquet(options.table)
    torch.set_num_threads(1)
    features = rows.filter(regex="^[A-Z]+$")
    is_code = features.columns != "AGEP"
    X = features.apply(lambda column: column if column.name == "AGEP" else pd.factorize(column)[0]).to_numpy(
        float
    )
    y = rows["label"].to_numpy(int)
    train = (rows["partition"] == "train").to_numpy()

    # PyTorch loads more at its first step.
    FTTransformerClassifier(is_code, max_epochs=1).fit(X[:700], y[:700])
    started = time.process_time()
    ours = FTTransformerClassifier(is_code, options.seed).fit(X[train], y[train])
    halfway = time.process_time()
    plain = []
    for loss in plain_losses(X[train], y[train], ours):
        plain.append(loss)
        if len(plain) - 1 - np.argmin(plain) >= ours.patience or len(plain) == ours.max_epochs:
            break
    runs = {
        "plain": (plain, time.process_time() - halfway),
        "ours": (ours.validation_losses_, halfway - started),
    }
    epoch = {name: seconds / len(losses) for name, (losses, seconds) in runs.items()}
    shared = min(len(plain), len(ours.validation_losses_))
    for name, (losses, _) in runs.items():
        print(
            f"{name}: {len(losses)} epochs of {epoch[name]:.2f} CPU s. Validation loss: {min(losses):.4f} at best, "
            f"and {np.mean(losses[shared - 5 : shared]):.4f} over the last 5 epochs that both ran"
        )
    print(f"{epoch['plain'] / epoch['ours']:.2f} times as fast an epoch; bfloat16: {ours.uses_bfloat16_}")

    scores = {
        "ours": ours.predict_proba(X[~train])[:, 1],
        "the authors'": rows["score_ft_transformer"][~train],
    }
    for name, own in scores.items():
        accuracy, auroc = accuracy_score(y[~train], own > 0.5), roc_auc_score(y[~train], own)
        print(f"{name}, on {len(own):,} later rows: accuracy {accuracy:.4f}, AUROC {auroc:.4f}")


if __name__ == "__main__":
    main()
