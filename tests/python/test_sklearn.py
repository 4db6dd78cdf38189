"""The estimators, against scikit-learn's own and its checks."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from knn_mpi import sklearn as ours
from reference import BACKEND, whole
from sklearn import neighbors as theirs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

TRAIN, QUERIES = np.split(np.random.default_rng(0).uniform(-1, 1, (230, 6)), [200])
LABELS = np.array(["ash", "elm", "oak"])[TRAIN[:, :3].argmax(1)]


def both(name, rows=TRAIN, targets=None, **options):
    own = getattr(ours, name)(backend=BACKEND, **options).fit(rows, targets)
    return pickle.loads(pickle.dumps(own)), getattr(theirs, name)(**options).fit(rows, targets)


@pytest.mark.parametrize("name", ours.__all__)
def test_scikit_learns_checks(name):
    estimator = getattr(ours, name)(backend=BACKEND)
    check_estimator(estimator, on_skip=None)
    assert estimator.get_params() == getattr(theirs, name)().get_params() | {
        "backend": BACKEND,
        "device": None,
    }


@pytest.mark.parametrize(
    "options",
    [{"p": p} for p in (1, 2, np.inf)]
    + [
        {"metric": name}
        for name in ["l1", "l2", "cityblock", "infinity", "sqeuclidean", "cosine", "correlation", "haversine"]
    ],
    ids=str,
)
@pytest.mark.parametrize("is_self_join", [False, True])
def test_metrics_mean_what_they_do_in_scikit_learn(options, is_self_join):
    columns = 2 if options.get("metric") == "haversine" else 6
    own, other = both("NearestNeighbors", TRAIN[:, :columns], **options)
    queries = None if is_self_join else QUERIES[:, :columns]
    distances, neighbors = own.kneighbors(queries)
    np.testing.assert_array_equal(neighbors, other.kneighbors(queries)[1])
    np.testing.assert_allclose(distances, other.kneighbors(queries)[0], atol=1e-12)
    graphs = [each.radius_neighbors_graph(queries, distances.mean(), "distance") for each in (own, other)]
    np.testing.assert_allclose(*(graph.toarray() for graph in graphs), atol=1e-12)
    # A radius for each query, which is exactly the distance of its last neighbour.
    assert np.array_equal(np.stack(own.radius_neighbors(queries, distances[:, -1])[1]), neighbors)


def test_hamming_is_a_share_of_the_columns():
    bits = whole(100, 49, top=2)
    own, other = both("NearestNeighbors", bits, metric="hamming")
    np.testing.assert_allclose(own.kneighbors()[0], other.kneighbors()[0])
    for differing in range(14, 24):
        wanted = ((bits[:, None] != bits).sum(2) <= differing).sum(1)
        assert list(map(len, own.radius_neighbors(bits, differing / 49)[1])) == wanted.tolist()
    with pytest.raises(ValueError, match="0 and 1"):
        own.kneighbors(bits * 2)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_votes_and_means_agree(weights, form):
    own, other = both("KNeighborsClassifier", form(TRAIN), LABELS, weights=weights)
    assert own.predict(form(QUERIES)).tolist() == other.predict(QUERIES).tolist()
    np.testing.assert_allclose(own.predict_proba(None), other.predict_proba(None))
    own, other = both("KNeighborsRegressor", form(TRAIN), TRAIN[:, :2] ** 2, weights=weights)
    np.testing.assert_allclose(own.predict(QUERIES), other.predict(QUERIES))


def test_the_vote_is_by_the_exact_search():
    """So far from the origin, scikit-learn's own product cannot tell these rows apart."""
    rows = 1e9 + np.arange(40.0)[:, None] * np.ones(20) / 64
    classifier = ours.KNeighborsClassifier(1, algorithm="brute", backend=BACKEND).fit(rows, np.arange(40) % 9)
    assert classifier.predict(rows).tolist() == (np.arange(40) % 9).tolist()


@pytest.mark.parametrize(("mode", "width"), [("distance", 5), ("connectivity", 4)])
def test_the_graph_starts_each_list_with_the_row_itself(mode, width):
    own, other = both("KNeighborsTransformer", n_neighbors=4, mode=mode)
    np.testing.assert_allclose(own.fit_transform(TRAIN).toarray(), other.transform(TRAIN).toarray())
    graph = own.fit_transform(np.zeros((30, 2)))
    assert type(graph) is type(other.transform(TRAIN))
    assert graph.indices.reshape(30, width)[:, 0].tolist() == list(range(30))


def test_a_pipeline_over_a_precomputed_graph_can_be_tuned():
    def scores(module):
        steps = module.KNeighborsTransformer(n_neighbors=9), module.KNeighborsClassifier(metric="precomputed")
        search = GridSearchCV(make_pipeline(*steps), {"kneighborsclassifier__n_neighbors": [1, 7]}, cv=2)
        return search.fit(TRAIN, LABELS).cv_results_["mean_test_score"].tolist()

    assert scores(ours) == scores(theirs)


@pytest.mark.parametrize("options", [{"p": 3}, {"metric": "canberra"}, {"metric_params": {"w": np.ones(6)}}])
def test_other_metrics_are_refused(options):
    with pytest.raises(ValueError, match="no metric.*own class"):
        ours.NearestNeighbors(**options).fit(TRAIN)


def test_an_error_offers_no_option_that_estimators_lack():
    with pytest.raises(ValueError, match="row 0 is a zero vector.*Leave such rows out, or"):
        ours.NearestNeighbors(metric="cosine", backend=BACKEND).fit([[0, 0], [1, 1]])
