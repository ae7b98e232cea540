import numpy as np

from dcl_visa.io import spool


def filled(rows):
    kept = spool.Spool(*rows.shape[1:])
    for part in np.array_split(rows, 7):
        kept.extend(part)
    return kept.finished()


def test_a_large_array_reads_back_as_a_small_one_does(monkeypatch):
    rows = np.random.default_rng(0).integers(0, 256, (50, 4, 3), np.uint8)
    assert isinstance(filled(rows), np.ndarray)
    monkeypatch.setattr(spool, "_IN_MEMORY", 100)
    large = filled(rows)
    assert isinstance(large, spool.Spool) and len(large) == 50
    for index in (3, -1, slice(5, 40, 3), slice(0), np.array([[9, 2], [2, 49]])):
        np.testing.assert_array_equal(large[index], rows[index], strict=True)
    np.testing.assert_array_equal(np.asarray(large), rows)
