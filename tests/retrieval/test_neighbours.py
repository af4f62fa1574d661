import numpy as np
import pytest

from clicklift.retrieval.neighbours import FILE, Exact, OnDevice, build_neighbours, open_neighbours

TOPICS, ADS = 40, 20_000
RNG = np.random.default_rng(0)
TOPIC = RNG.integers(TOPICS, size=ADS)
VECTORS = (RNG.normal(size=(TOPICS, 32))[TOPIC] + RNG.normal(0, 0.4, (ADS, 32))).astype(np.float32)
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("neighbours")
    build_neighbours(VECTORS, folder)
    return folder


def recall(neighbours, vectors, floor, allowed_for):
    """Of each query's 20 nearest allowed ads."""
    shares = []
    for ad in range(20):
        allowed = allowed_for(ad)
        found, cosines = neighbours.within(vectors[ad], floor, 20, allowed)
        np.testing.assert_allclose(cosines, vectors[found] @ vectors[ad], atol=0.02)
        assert (cosines > floor).all()
        assert allowed is None or allowed[found].all()
        near, exact = Exact(vectors).within(vectors[ad], floor, 20, allowed)
        shares.append(np.isin(near[np.argsort(-exact)[:20]], found).mean())
    return np.mean(shares)


def test_it_finds_the_nearest(folder):
    assert recall(open_neighbours(VECTORS, folder), VECTORS, 0.5, lambda ad: None) > 0.95


def test_a_filter_that_removes_the_nearest_cells_makes_it_read_on(folder):
    assert recall(open_neighbours(VECTORS, folder), VECTORS, 0.1, lambda ad: np.arange(ADS) % 400 == ad) > 0.9


def test_the_next_catalogue_keeps_the_cells(folder, tmp_path):
    import faiss

    vectors = VECTORS[::-1][:15_000].copy()
    build_neighbours(vectors, tmp_path, earlier=folder)
    old, new = (faiss.read_index(str(place / FILE)) for place in (folder, tmp_path))
    np.testing.assert_array_equal(old.quantizer.reconstruct_n(), new.quantizer.reconstruct_n())
    assert recall(open_neighbours(vectors, tmp_path), vectors, 0.5, lambda ad: None) > 0.95


def test_torch_gives_the_exact_ones():
    from clicklift.signals._device import tensor

    asked = (VECTORS[0], 0.5, 20, TOPIC[0] % 2 == TOPIC % 2)
    found, exact = OnDevice(tensor(VECTORS)).within(*asked), Exact(VECTORS).within(*asked)
    assert found[0].tolist() == exact[0].tolist()
    np.testing.assert_allclose(found[1], exact[1], atol=1e-5)
