"""The FT-Transformer of Gorishniy et al. (2021) as a monitored model. It needs the `torch` extra."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from pape.errors import InputError, MissingDependencyError
from pape.experiments.models.monitored import Training, Untrained

try:
    import torch
    from rtdl_revisiting_models import FTTransformer
    from torch import Tensor
    from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

    from pape.experiments.models.ft_layers import has_bfloat16, speed_up
except (ImportError, OSError) as error:
    raise MissingDependencyError(
        f'The ft_transformer model needs PyTorch ({error}). Install it with: pip install ".[torch]"'
    ) from error


@dataclass(eq=False, repr=False)
class FTTransformerClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier that stops early on the log loss of a random validation share.

    `categorical` flags the columns of X that hold codes 0, 1, ...; NaN there is a missing or unseen
    level. Other columns are standardised, with the mean in place of NaN. Dropout and the optimiser
    (AdamW at 1e-4) are the defaults of the model's authors. It runs on a CUDA GPU when there is one.
    With `mixed_precision`, products are in bfloat16 where the processor has it, so scores vary between processors.
    """

    categorical: Sequence[bool]
    random_state: int = 0
    n_blocks: int = 3
    n_heads: int = 4
    d_block: int = 192
    batch_size: int = 512
    max_epochs: int = 120
    validation_share: float = 0.25
    patience: int = 5
    mixed_precision: bool = True

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        codes, numbers = self._split_columns(X)
        self._check_training(len(X), np.asarray(y))
        self.classes_ = np.array([0, 1])
        self.n_levels_ = np.nan_to_num(codes, nan=-1).max(axis=0).astype(int) + 1
        scaler = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
        self.scaler_ = scaler.fit(numbers) if numbers.size else None
        self.device_ = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.uses_bfloat16_ = self.mixed_precision and has_bfloat16(self.device_)
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
            torch.manual_seed(self.random_state)
            self._build(n_numeric=numbers.shape[1])
            labels = torch.tensor(np.asarray(y), dtype=torch.float32, device=self.device_)
            self._train(*self._encode(X), labels)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self, "network_")
        # Census rows often repeat, so each is scored once. np.unique would keep NaNs apart.
        distinct, position = np.unique(np.where(np.isnan(X), np.inf, X), axis=0, return_inverse=True)
        distinct[np.isinf(distinct)] = np.nan
        scores = self._logits(*self._encode(distinct)).double().sigmoid().cpu().numpy()[position.ravel()]
        return np.column_stack([1 - scores, scores])

    def _check_training(self, n_rows: int, y: np.ndarray) -> None:
        if y.shape != (n_rows,) or not np.isin(y, (0, 1)).all():
            raise InputError("y must hold a 0 or a 1 for each row of X.")
        if not 0 < round(n_rows * self.validation_share) < n_rows:
            raise InputError(
                f"validation_share={self.validation_share} of {n_rows} rows leaves none to train "
                "or none to validate on."
            )
        if min(self.max_epochs, self.patience, self.batch_size) < 1:
            raise InputError("max_epochs, patience and batch_size must each be at least 1.")

    def _split_columns(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_code = np.asarray(self.categorical, dtype=bool)
        if X.ndim != 2 or X.shape[1] != len(is_code):
            raise InputError(f"X has the shape {X.shape}, but `categorical` has {len(is_code)} flags.")
        return X[:, is_code], X[:, ~is_code]

    def _encode(self, X: np.ndarray) -> tuple[Tensor, Tensor]:
        codes, numbers = self._split_columns(X)
        codes = np.where((codes >= 0) & (codes < self.n_levels_), codes, self.n_levels_)
        if self.scaler_ is not None:
            numbers = self.scaler_.transform(numbers)
        return (
            torch.tensor(numbers, dtype=torch.float32, device=self.device_),
            torch.tensor(codes, dtype=torch.int64, device=self.device_),
        )

    def _build(self, n_numeric: int) -> None:
        settings = FTTransformer.get_default_kwargs(self.n_blocks)
        settings |= {"d_block": self.d_block, "attention_n_heads": self.n_heads}
        levels_with_unknown = (self.n_levels_ + 1).tolist()
        network = FTTransformer(
            n_cont_features=n_numeric, cat_cardinalities=levels_with_unknown, d_out=1, **settings
        )
        if network.cat_embeddings is not None:
            # Training may never meet the unknown level, so start it neutral instead of random.
            for embedding in network.cat_embeddings.embeddings:
                embedding.weight.data[-1] = 0
        speed_up(network.backbone, self.n_heads, self.device_)
        self.network_ = network.to(self.device_)

    def _train(self, numbers: Tensor, codes: Tensor, labels: Tensor) -> None:
        rows = torch.randperm(len(labels), device=self.device_)
        n_validation = round(len(rows) * self.validation_share)
        validation, training = rows[:n_validation], rows[n_validation:]
        optimizer = self.network_.make_default_optimizer()
        self.validation_losses_: list[float] = []
        best_loss = math.inf
        best_epoch = 0
        best_weights = self.network_.state_dict()
        for epoch in range(self.max_epochs):
            self.network_.train()
            for batch in training[torch.randperm(len(training), device=self.device_)].split(self.batch_size):
                optimizer.zero_grad()
                log_loss(self._forward(numbers[batch], codes[batch]), labels[batch]).backward()
                optimizer.step()
            loss = log_loss(self._logits(numbers[validation], codes[validation]), labels[validation]).item()
            self.validation_losses_.append(loss)
            if loss < best_loss:
                best_loss = loss
                best_epoch = epoch
                best_weights = copy.deepcopy(self.network_.state_dict())
            elif epoch - best_epoch >= self.patience:
                break
        self.network_.load_state_dict(best_weights)

    def _logits(self, numbers: Tensor, codes: Tensor) -> Tensor:
        self.network_.eval()
        with torch.no_grad():
            batches = zip(numbers.split(self.batch_size), codes.split(self.batch_size), strict=True)
            return torch.cat([self._forward(*batch) for batch in batches])

    def _forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        inputs = (block if block.shape[1] else None for block in (numbers, codes))
        with torch.autocast(self.device_.type, torch.bfloat16, enabled=self.uses_bfloat16_):
            return self.network_(*inputs).squeeze(1)


def family(training: Training, **settings: Any) -> Untrained:
    encodings = training.encodings
    return Untrained(encodings.codes, FTTransformerClassifier(encodings.categorical.tolist(), **settings))
