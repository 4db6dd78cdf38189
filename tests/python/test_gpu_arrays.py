"""Arrays that lie on a GPU. Each library's tests are skipped where it is not installed."""

import knn_mpi
import numpy as np
import pytest
from reference import BACKEND, assert_nearest, distances_between, whole

pytestmark = pytest.mark.skipif(BACKEND != "cuda", reason="KNN_TEST_BACKEND is not cuda")


@pytest.fixture(params=["torch", "cupy", "jax.numpy"])
def there_and_back(request, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    library = pytest.importorskip(request.param)
    if request.param == "torch":
        return lambda rows: library.from_numpy(rows).cuda(), lambda array: array.cpu().numpy()
    return library.asarray, getattr(library, "asnumpy", np.asarray)


@pytest.mark.parametrize("columns", [3, 48])
def test_answers_come_back_where_the_queries_were(there_and_back, columns):
    there, back = there_and_back
    train, queries = whole(1500, columns), whole(30, columns, 1)
    index = knn_mpi.Index(there(train[:1000]))
    index.add(there(train[1000:]))
    for asked in [queries, None]:
        found = index.search(None if asked is None else there(asked), k=5)
        assert all(type(array) is type(there(queries)) for array in found)
        assert_nearest([back(array) for array in found], distances_between(train, asked), 5)
    assert_nearest(index.search(queries, k=5), distances_between(train, queries), 5)
    assert index.search(there(queries[:0]), k=5)[0].shape == (0, 5)


def test_strided_bfloat16_with_gradients():
    torch = pytest.importorskip("torch")
    rows = whole(900, 40)
    tensor = torch.from_numpy(rows.T.copy()).cuda().bfloat16().requires_grad_().T
    found = knn_mpi.search(tensor, tensor[::3], k=4)
    assert_nearest([array.cpu().numpy() for array in found], distances_between(rows, rows[::3]), 4)


def test_a_tensor_that_another_stream_is_still_computing_is_waited_for():
    torch = pytest.importorskip("torch")
    train, queries = whole(2000, 32), whole(20, 32, 1)
    index = knn_mpi.Index(train)
    index.search(queries, k=3)
    source, late = torch.from_numpy(queries).cuda(), torch.zeros(20, 32, device="cuda")
    late += late  # loading a kernel waits for the whole device, so do that now
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()) as _:
        torch.cuda._sleep(500_000_000)
        late += source
        assert not torch.cuda.current_stream().query()
        found = [array.cpu().numpy() for array in index.search(late, k=3)]
    assert_nearest(found, distances_between(train, queries), 3)


def test_an_index_on_the_cpu_refuses_them():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="CUDA device 0"):
        knn_mpi.Index(torch.zeros(5, 2, device="cuda"), backend="cpu")
