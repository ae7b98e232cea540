import socket
import sys

import numpy as np
import pytest

from dcl_visa.errors import InputError
from dcl_visa.training import input_pipeline

BUILDER = """
import numpy as np
import tensorflow_datasets as tfds

class Squares(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    generated = 0

    def _info(self):
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict({"square": np.int64}))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        Squares.generated += 1
        yield from ((number, {"square": number**2}) for number in range(6))
"""


def example(record, rng):
    return {"record": record, "draw": rng.random()}


def stream(seed, start, stop):
    batches = input_pipeline.training_batches(range(100, 110), example, batch_size=4, seed=seed)
    with input_pipeline.prefetch(batches, start, stop) as upcoming:
        return [pair for batch in upcoming for pair in zip(batch["record"], batch["draw"], strict=True)]


def test_each_epoch_holds_each_record_once_with_new_order_and_draws():
    records, draws = zip(*stream(0, 0, 5), strict=True)
    assert sorted(records[:10]) == sorted(records[10:]) == list(range(100, 110))
    assert records[:10] != records[10:]
    assert len(set(draws)) == 20


def test_a_stream_depends_on_its_seed_and_resumes_anywhere():
    assert stream(0, 0, 3) + stream(0, 3, 7) == stream(0, 0, 7) != stream(1, 0, 7)


def test_a_batch_may_be_larger_than_the_source():
    batches = input_pipeline.training_batches([7], example, batch_size=3, seed=0)
    assert batches[1000]["record"].tolist() == [7, 7, 7]


def test_a_tfds_builder_feeds_batches_with_no_network_and_no_tensorflow(tmp_path, monkeypatch, capsys, bucket):
    (tmp_path / "toy_builders").mkdir()
    (tmp_path / "toy_builders" / "__init__.py").touch()
    (tmp_path / "toy_builders" / "squares.py").write_text(BUILDER)
    monkeypatch.syspath_prepend(tmp_path)
    lookups = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: lookups.append(address) or [])

    for _ in range(2):
        builder = input_pipeline.load_builder("toy_builders.squares:Squares", data_dir=tmp_path / "data")
        source = input_pipeline.prepared_source(builder, "train")
    batches = input_pipeline.training_batches(source, lambda record, rng: record, batch_size=6, seed=0)

    np.testing.assert_array_equal(np.sort(batches[3]["square"]), np.arange(6) ** 2)
    assert builder.generated == 1
    assert capsys.readouterr().out == ""
    assert not bucket.requests  # Older releases of TFDS looked each new builder up in a bucket of theirs.
    assert not lookups and "tensorflow" not in sys.modules
    with pytest.raises(InputError, match=r'no split "test"\. Choose from: train'):
        input_pipeline.prepared_source(builder, "test")


@pytest.mark.parametrize("name", ["no_such_module:Builder", "json:Builder", "json:JSONDecoder", "json", ""])
def test_a_wrong_builder_name_is_refused(name):
    with pytest.raises(InputError, match="module:Class"):
        input_pipeline.load_builder(name)
