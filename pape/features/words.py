"""The words of texts, and which of them became more common."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from pape.tables.values import read_text

# Chinese and Japanese have no spaces, so each sign counts as a word. Indic vowel signs are no letters to `\w`.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff]){{2,}}")
# Set by hand, so that an unshifted chunk almost never names a word, and a large one names no trifle.
_FALSE_ALARM_RATE, _MIN_RATIO, _MIN_SHARE, _MIN_ROWS = 1e-3, 1.5, 0.01, 5


def split_words(column: pd.Series) -> list[list[str]]:
    """Each row's words, in lower case. An empty cell has none."""
    return [
        _WORD.findall(unicodedata.normalize("NFKC", text).lower()) for text in read_text(column).fillna("")
    ]


class WordCounts(NamedTuple):
    rows_with: Counter[str]
    rows: int

    @classmethod
    def of(cls, texts: Sequence[Iterable[str]]) -> "WordCounts":
        return cls(Counter(chain.from_iterable(map(set, texts))), len(texts))

    def share(self, word: str) -> float:
        return self.rows_with[word] / self.rows


def risen_words(before: WordCounts, after: WordCounts) -> list[str]:
    """Those in a clearly larger share of the rows, the clearest first.

    Each gets Dunning's (1993) log-likelihood ratio test, with Bonferroni's correction for the number of words.
    """
    fewest = max(_MIN_ROWS, _MIN_SHARE * after.rows)
    words = sorted(word for word, count in after.rows_with.items() if count >= fewest)
    if not words:
        return []
    sizes = np.array([[before.rows], [after.rows]])
    counts = np.array([[side.rows_with[word] for word in words] for side in (before, after)])
    pooled = counts.sum(axis=0) / sizes.sum()
    statistic = 2 * (_log_likelihood(counts, sizes, counts / sizes) - _log_likelihood(counts, sizes, pooled))
    is_clear = statistic > scipy.stats.chi2.isf(_FALSE_ALARM_RATE / len(words), 1)
    is_large = counts[1] / after.rows > _MIN_RATIO * counts[0] / before.rows
    return [
        words[index] for index in np.argsort(-statistic, kind="stable") if is_clear[index] & is_large[index]
    ]


def _log_likelihood(counts: np.ndarray, sizes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return (scipy.special.xlogy(counts, shares) + scipy.special.xlogy(sizes - counts, 1 - shares)).sum(axis=0)
