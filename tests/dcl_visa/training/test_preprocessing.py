"""Records that are computed when they are asked for."""

import numpy as np
import pytest

from dcl_visa.errors import InputError
from dcl_visa.training.preprocessing import materialize, on_demand


@pytest.mark.parametrize("in_bucket", [False, True])
def test_a_record_is_computed_once_whichever_way_it_is_asked_for(tmp_path, bucket, in_bucket):
    folder, computed = "gs://lab/cache" if in_bucket else tmp_path, []

    def square(number):
        computed.append(number)
        return {"square": np.array(number**2)}

    lazy = on_demand([2, 3, 4], square, folder, "key")
    assert not computed
    assert lazy[1]["square"] == lazy[1]["square"] == 9 and computed == [3]
    materialize([2, 3, 4], square, folder, "key", "squares")
    assert [record["square"] for record in on_demand([2, 3, 4], square, folder, "key")] == [4, 9, 16]
    assert sorted(computed) == [2, 3, 4]


def test_records_that_will_not_fit_are_refused_after_the_first_32(tmp_path):
    lazy = on_demand(range(10**12), lambda _: {"row": np.zeros(100)}, tmp_path, "key")
    assert all(len(lazy[index]["row"]) == 100 for index in range(31))
    with pytest.raises(InputError, match="The cache"):
        lazy[31]
