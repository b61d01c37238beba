import fnmatch

from hypothesis import given
from hypothesis import strategies as st

from gpuwheel.engines.patterns import exactly, selector

names = st.text("ab.*?[]\\!\n é", min_size=1, max_size=4)
paths = st.lists(names, min_size=1, max_size=3).map("/".join)


@given(paths, paths)
def test_an_exact_pattern_matches_its_path_and_what_is_below_it(wanted, path):
    passes = selector([exactly(wanted)], [])
    assert passes(wanted)
    assert passes(path) == f"{path}/".startswith(f"{wanted}/")


@given(st.text("ab*?", min_size=1, max_size=4).filter(lambda text: "**" not in text), paths)
def test_a_name_pattern_agrees_with_fnmatch_at_every_depth(pattern, path):
    expected = any(fnmatch.fnmatchcase(name, pattern) for name in path.split("/"))
    assert selector([f"**/{pattern}"], [])(path) == expected
    assert selector([], [f"**/{pattern}"])(path) != expected
