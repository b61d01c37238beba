"""Every machine works out the same, balanced split."""

from hypothesis import given
from hypothesis import strategies as st

from gpuwheel.programs.shard.split import extended, no_split

COSTS = st.dictionaries(st.text("abc/", max_size=4), st.floats(0.1, 100))


@given(st.lists(COSTS, max_size=3), st.integers(1, 9), st.randoms())
def test_the_split_covers_everything_whatever_the_order_of_the_compiles(steps, shards, chance):
    one = other = no_split(shards)
    for costs in steps:
        earlier = one["owners"]
        one = extended(one, costs)
        other = extended(other, dict(chance.sample(list(costs.items()), len(costs))))
        assert one["owners"].keys() == earlier.keys() | costs.keys()
        assert one["owners"].items() >= earlier.items()
    assert one == other
    largest = max((cost for costs in steps for cost in costs.values()), default=0)
    assert max(one["loads"]) - min(one["loads"]) <= largest + 1e-9


def test_one_costly_file_is_a_share_of_its_own():
    split = extended(no_split(2), {"a": 1, "b": 1, "large": 3, "c": 1})
    assert split["owners"] == {"large": 0, "a": 1, "b": 1, "c": 1}
