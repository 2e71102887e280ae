"""The estimators pass scikit-learn's own checks, and take data frames."""

import flotilla as fl
import numpy as np
from flotilla.sklearn import FlotillaClassifier, FlotillaRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from views import views


@parametrize_with_checks([FlotillaClassifier("lr"), FlotillaRegressor("lr")])
def test_scikit_learns_check(estimator, check):
    check(estimator)


def test_a_frame_gives_the_model_that_train_gives():
    frame = views().sample(frac=1, random_state=0)
    inputs = frame.drop(columns="clicked")
    words = frame.clicked.map({0: "no", 1: "yes"})
    estimator = FlotillaClassifier("fm", options={"min_count": 2}).fit(inputs, words)
    model = fl.train(frame, label="clicked", model="fm", min_count=2)
    np.testing.assert_array_equal(estimator.predict_proba(inputs)[:, 1], model.predict(inputs))
    assert set(estimator.predict(inputs)) == {"no", "yes"}


def test_more_than_ten_classes_keep_their_order():
    frame = views(1000)
    estimator = FlotillaClassifier("lr", epochs=4).fit(frame[["ad"]], frame.ad)
    assert estimator.score(frame[["ad"]], frame.ad) == 1


def test_a_search_over_processes_picks_the_rate_that_learns():
    frame = views()
    grid = {"learning_rate": [1e-6, 0.3]}
    search = GridSearchCV(
        FlotillaClassifier("lr", epochs=1), grid, scoring="neg_log_loss", cv=2, n_jobs=2
    )
    assert search.fit(frame.drop(columns="clicked"), frame.clicked).best_params_ == {
        "learning_rate": 0.3
    }
