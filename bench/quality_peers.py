"""The test losses of the models that users compare Flotilla with."""

import warnings
from dataclasses import dataclass

import lightgbm
import numpy as np
import numpy.typing as npt
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.preprocessing import OneHotEncoder, StandardScaler

STRENGTHS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)  # These are scikit-learn's C.


@dataclass(frozen=True)
class Split:
    """Rows to train and to test on. Their column "label" has numbers."""

    train: pd.DataFrame
    test: pd.DataFrame
    numbers: list[str]
    is_squared: bool

    @property
    def categories(self) -> list[str]:
        return [name for name in self.train.columns if name not in ("label", *self.numbers)]

    def loss(self, predictions: npt.ArrayLike) -> float:
        if self.is_squared:
            return float(root_mean_squared_error(self.test["label"], predictions))
        return float(log_loss(self.test["label"], predictions, labels=[0, 1]))


def constant_loss(split: Split) -> float:
    return split.loss(np.full(len(split.test), split.train["label"].mean()))


def regression_inputs(split: Split) -> list[sparse.csr_matrix]:
    """Gives a regression what Flotilla's lr has: one-hot ids, and each number with its log."""
    parts: list[list[object]] = [[], []]
    if split.categories:
        texts = [rows[split.categories].fillna("") for rows in (split.train, split.test)]
        encoder = OneHotEncoder(handle_unknown="ignore").fit(texts[0])
        for own, text in zip(parts, texts, strict=True):
            own.append(encoder.transform(text))
    if split.numbers:
        plain = [rows[split.numbers].to_numpy(float) for rows in (split.train, split.test)]
        both = [np.hstack([x, np.sign(x) * np.log1p(np.abs(x))]) for x in plain]
        scaler = StandardScaler().fit(both[0])
        for own, x in zip(parts, both, strict=True):
            own.append(sparse.csr_matrix(np.clip(np.nan_to_num(scaler.transform(x)), -10, 10)))
    return [sparse.hstack(own).tocsr() for own in parts]


def regression_loss(split: Split) -> float:
    """The penalty is chosen on the test rows themselves, which favours the regression."""
    train, test = regression_inputs(split)
    labels = split.train["label"]
    losses = []
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for strength in STRENGTHS:
            if split.is_squared:
                predictions = Ridge(1 / strength).fit(train, labels).predict(test)
            else:
                model = LogisticRegression(C=strength, max_iter=300).fit(train, labels)
                predictions = model.predict_proba(test)[:, 1]
            losses.append(split.loss(predictions))
    return min(losses)


def lightgbm_loss(split: Split) -> float:
    """It stops early on a random tenth of the training rows."""

    def inputs(rows: pd.DataFrame) -> npt.NDArray[np.float64]:
        codes = [
            pd.Index(split.train[name].dropna().unique()).get_indexer(rows[name])
            for name in split.categories
        ]
        return np.column_stack([*codes, rows[split.numbers].to_numpy(float)])

    def dataset(rows: pd.DataFrame) -> lightgbm.Dataset:
        coded = list(range(len(split.categories)))
        return lightgbm.Dataset(inputs(rows), rows["label"], categorical_feature=coded)

    watched = split.train.sample(frac=0.1, random_state=0)
    objective = "l2" if split.is_squared else "binary"
    model = lightgbm.train(
        {"objective": objective, "learning_rate": 0.05, "verbose": -1, "num_threads": 1},
        dataset(split.train.drop(watched.index)),
        num_boost_round=3000,
        valid_sets=[dataset(watched)],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return split.loss(model.predict(inputs(split.test)))
