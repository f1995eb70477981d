"""Synthetic text and embeddings, on whose hard topic a model is wrong without knowing it."""

import numpy as np
import pandas as pd

TOPICS = [
    ["parcel", "late", "courier", "tracking", "address", "delivered"],
    ["refund", "chargeback", "invoice", "<b>card</b>", "overcharged", "receipt"],
]
COMMON = [f"word{number}" for number in range(300)]
WIDTH = 96
_BASIS = np.random.default_rng(0).normal(size=(5, WIDTH))


def tickets(count, seed=0, hard_share=0.15):
    """Accuracy is about 0.9 on the easy topic, and 0.5 on the hard one. The scores do not tell them apart."""
    rng = np.random.default_rng(seed)
    is_hard = rng.random(count) < hard_share
    score = np.where(rng.random(count) < 0.5, 1, -1) * rng.uniform(0.3, 0.49, count) + 0.5
    words = [[*rng.choice(TOPICS[int(hard)], 3), *rng.choice(COMMON, rng.integers(2, 8))] for hard in is_hard]
    latent = np.column_stack([3.0 * is_hard, rng.normal(size=(count, 4))])
    vectors = latent @ _BASIS + rng.normal(size=(count, WIDTH))
    return pd.DataFrame(
        {
            "body": [" ".join(rng.permutation(text)) for text in words],
            "vector": list(vectors.astype(np.float32)),
            "score": score,
            "label": (rng.random(count) < np.where(is_hard, 0.5, score)).astype(int),
        }
    )


def topic(rows):
    return rows[["body"]].assign(body=rows["body"].str.contains("|".join(TOPICS[1])))


def accuracy(rows):
    return float(np.mean((rows["score"] > 0.5) == rows["label"]))
