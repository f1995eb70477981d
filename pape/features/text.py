"""Raw text as a few features: its latent semantic components, its share of new words, and its length."""

import numpy as np
import pandas as pd
import scipy

from pape.base.arrays import Floats
from pape.base.names import quoted
from pape.base.notices import Notice, NoticeKind
from pape.features.components import leading_axes, spread_evenly
from pape.features.words import WordCounts, risen_words, split_words

_ROWS_AT_ONCE = 10_000
_WORDS_SHOWN = 5

_WORDS_ROSE = NoticeKind(
    "words_rose",
    "These words are more common in {feature!r} than in the reference: {words}. "
    "The first is in {share:.0%} of the rows, against {usual:.1%}.",
    "note",
)


class TextCoder:
    """The components are those of TF-IDF (Deerwester et al., 1990).

    A word is new if no other text of the reference has it. So the reference's own rows have new words too, as
    often as fresh rows do, and the outcome model can learn what they cost.
    """

    kind = "text"

    def __init__(self, reference: pd.Series) -> None:
        from sklearn.feature_extraction.text import CountVectorizer

        texts = split_words(reference.iloc[spread_evenly(len(reference))])
        self._counts = WordCounts.of(texts)
        distinct = list(dict.fromkeys(map(frozenset, texts)))
        self._known_texts = set(distinct)
        texts_with = WordCounts.of(distinct).rows_with
        vocabulary = sorted(texts_with) or [""]
        self._vectorizer = CountVectorizer(analyzer=set, vocabulary=vocabulary, dtype=float)
        frequencies = np.array([texts_with[word] for word in vocabulary])
        self._is_singleton = frequencies == 1
        self._largest_idf = 1 + np.log(len(distinct))
        self._idf = self._largest_idf - np.log(frequencies.clip(1))
        self._axes = leading_axes(self._tf_idf(texts, self._vectorizer.transform(texts)))
        self.width = self._axes.shape[1] + 2

    def encode(self, column: pd.Series) -> Floats:
        starts = range(0, len(column), _ROWS_AT_ONCE)
        parts = [self._features(split_words(column.iloc[start : start + _ROWS_AT_ONCE])) for start in starts]
        return np.concatenate([np.empty((0, self.width)), *parts])

    def notices(self, column: pd.Series) -> list[Notice]:
        counts = WordCounts.of(split_words(column.iloc[spread_evenly(len(column))]))
        if not (words := risen_words(self._counts, counts)[:_WORDS_SHOWN]):
            return []
        shares = {"share": counts.share(words[0]), "usual": self._counts.share(words[0])}
        return [_WORDS_ROSE(feature=column.name, words=quoted(words), **shares)]

    def _features(self, texts: list[list[str]]) -> Floats:
        present = self._vectorizer.transform(texts)
        sizes = np.array([len(set(words)) for words in texts])
        is_own = np.array([frozenset(words) in self._known_texts for words in texts])
        new_words = sizes - present.getnnz(axis=1) + is_own * (present @ self._is_singleton)
        lengths = np.log1p(list(map(len, texts)))
        return np.column_stack(
            [self._tf_idf(texts, present) @ self._axes, new_words / sizes.clip(1), lengths]
        )

    def _tf_idf(self, texts: list[list[str]], present: "scipy.sparse.csr_matrix") -> "scipy.sparse.csr_array":
        """Of unit length. A word of one text counts only towards that length, as an unknown one does."""
        unknown = np.array([len(set(words)) for words in texts]) - present.getnnz(axis=1)
        norms = np.sqrt(present @ self._idf**2 + unknown * self._largest_idf**2).clip(1)
        weights = scipy.sparse.diags_array(self._idf * ~self._is_singleton)
        return scipy.sparse.csr_array(scipy.sparse.diags_array(1 / norms) @ present @ weights)
