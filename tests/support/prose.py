"""Seeded text for filling mods."""

import itertools
import random

SYLLABLES = [first + second for first in "bcdfghklmnprstvw" for second in ("a", "e", "i", "o", "u", "an", "er", "is")]
_coiner = random.Random(0)
WORDS = ["".join(_coiner.choices(SYLLABLES, k=min(1 + rank // 40, _coiner.randint(2, 4)))) for rank in range(20_000)]
# As in real text, a word's frequency falls with its rank.
_ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))

RARE_WORD = "quizzically"
_RARE_ITEMS = range(50, 1000, 100)

# Cases that change length or depend on their neighbours, unspaced scripts, repeats and over-long runs.
AWKWARD = [
    *["Straße", "İstanbul", "ΟΔΟΣ", "οδός", "ÉCOLE", "école", "東京都", "京都", "🙂"],
    *["aaaa", "banana", "ana", "x", "a/b", "c++", "don't", "42", "1042", "!", 'a\\"b', "two\nlines"],
    *["0123456789abcdef" * 3, "banana" * 7],
]


def words(rng, count):
    return " ".join(rng.choices(WORDS, cum_weights=_ZIPF, k=count))


def article(n):
    """The title and content of the n-th item. Ten of the first 1,000 hold RARE_WORD, and no later one does."""
    rng = random.Random(n)
    sentences = [words(rng, rng.randint(6, 14)).capitalize() + "." for _ in range(rng.randint(2, 6))]
    return f"{words(rng, 4).title()} {n}", " ".join(sentences + [RARE_WORD] * (n in _RARE_ITEMS))


def awkward(rng, most):
    """Up to `most` words that are hard to index, not always with a gap between them."""
    parts = rng.choices(AWKWARD + WORDS[100:120], k=rng.randint(1, most))
    return "".join(part + rng.choice(["", " ", " ", ", "]) for part in parts).strip()


def queries(rng, texts, count):
    """Parts of the texts from one character up, a few whole texts, and some that may be in none."""
    cuts = []
    for text in rng.choices(texts, k=count):
        start = rng.randrange(len(text))
        cuts.append(text[start : start + rng.choice([1, 2, 3, 4, 6, 10, 20, 45])])
    found = [*cuts, *rng.sample(texts, 10), *AWKWARD, *(awkward(rng, 2).upper() for _ in range(10))]
    return [query for query in found if query.strip()]
