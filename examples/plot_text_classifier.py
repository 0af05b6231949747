"""
A text classifier, from its logits and embeddings
=================================================

A classifier sorts support messages into three queues. An audit of their embeddings
finds the kind of message that it gets wrong, and a repair corrects it.

The messages and logits are made up, and word counts stand in for a language model's
embeddings, so that nothing is downloaded.
"""

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer

import skmc

rng, n = np.random.default_rng(0), 6000
thing = rng.choice(["card", "loan", "transfer", "refund", "password"], n)
trouble = rng.choice(["is late", "was declined", "has a fee", "does not work"], n)
texts = pd.Series([f"My {a} {b}" for a, b in zip(thing, trouble, strict=True)])
logits = rng.normal(0, 1.5, (n, 3))
truth = softmax(logits + np.outer(thing == "refund", [2, 0, 0]), axis=1)
y = np.array([rng.choice(3, p=chances) for chances in truth])
vectors = TfidfVectorizer().fit_transform(texts).toarray()
X = pd.DataFrame(logits, columns=["z0", "z1", "z2"]).assign(text=list(vectors))

report = skmc.audit(X, y, logits, subgroups=["text"], score_scale="logit")
worst = report.segments.query("segment != 'all'").iloc[0]
print(report, *texts[report.mask(worst, X)].unique()[:3], sep="\n")

model = skmc.MulticalibratedClassifier(
    score_column=["z0", "z1", "z2"], score_scale="logit", random_state=0
).fit(X[:4000], y[:4000])
before, after = softmax(logits[4000:], axis=1), model.predict_proba(X[4000:])
result = skmc.compare(X[4000:], y[4000:], before, after, subgroups=["text"])
print(result)
result.plot()
