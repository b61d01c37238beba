"""Which of a config's settings a target gets."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from gpuwheel import Config, UsageError
from gpuwheel.config.backend_spec import BackendSpec
from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.merge import resolve
from gpuwheel.config.schema import PackageConfig
from gpuwheel.locks.pythons import allowed_pythons, choose_pythons, installs
from gpuwheel.platforms import find_platform

CUDA, VULKAN = BackendSpec("cuda", "12.6"), BackendSpec("vulkan", None)


def resolved(text, choice=CUDA, **options):
    config = Config.parse(tomllib.loads(text), "the config")
    package = config.packages[0] if config.packages else PackageConfig()
    return resolve(config, package, BuildKey.of([choice], "linux-x86_64"), Config(**options))


@pytest.mark.parametrize(
    "condition",
    [
        *("cuda", "CUDA12", "cuda12.6", '"cuda12.6"', "cu126", "linux", "linux-x86_64"),
        *("linux.cuda", '"cuda linux"', '"Linux  cuda12"', "cuda12.6.linux"),
    ],
)
def test_a_condition_holds_in_any_spelling(condition):
    assert resolved(f"[when.{condition}]\ndefine.A = 1").define == {"A": "1"}


@pytest.mark.parametrize("condition", ["vulkan", "cuda13", "cuda12.9", "windows", "cuda.static"])
def test_a_condition_for_another_target_changes_nothing(condition):
    assert resolved(f"[when.{condition}]\ndefine.A = 1").define == {}


@given(st.permutations(["cuda", "cuda12", '"cuda12.6"', '"linux cuda12.6"']))
def test_the_narrowest_condition_wins_in_any_order(conditions):
    text = "".join(f"when.{condition}.define.A = '{condition}'\n" for condition in conditions)
    assert resolved(text).define == {"A": '"linux cuda12.6"'}


def test_tables_are_joined_and_lists_replaced():
    text = """
        define = { A = 1, B = 1 }
        smoke = { command = "python a.py", requires = ["numpy"] }
        when.cuda = { define.B = 2, smoke.requires = ["cupy"] }
        packages = [{ path = "one", define.C = 3, when.cuda.define.A = 4 }]
    """
    config = resolved(text, define={"C": "5"})
    assert config.define == {"A": "4", "B": "2", "C": "5"}
    assert config.smoke.command == ("python", "a.py")
    assert config.smoke.requires == ("cupy",)
    assert resolved(text, VULKAN).smoke.requires == ("numpy",)


def test_a_link_mode_that_a_table_or_an_option_sets_selects_its_own_table():
    text = 'when.cuda.link = "static"\nwhen.static.define.A = 1'
    assert resolved(text).define == {"A": "1"}
    assert resolved(text, link="dynamic").define == {}


def test_a_suffix_turns_the_local_version_off_unless_that_is_asked_for():
    assert not resolved("suffix = true").local_version
    assert resolved("suffix = true\nlocal-version = true").local_version


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("python = 3.10", "TOML reads the number 3.10 as 3.1"),
        ("when.cuda.python = [3.10]", "TOML reads the number 3.10 as 3.1"),
        (
            "when.vulcan.link = 'static'",
            "'vulcan' is no backend, platform, link mode, CPU level or release of torch",
        ),
        ("when.'cuda, rocm'.link = 'static'", "write one condition for each choice"),
        ("when.cuda.backends = 'cpu'", "no key 'backends'"),
        ("when.static.link = 'dynamic'", "cannot set it"),
        ("when.cuda.cpu = 'avx'\nwhen.CUDA.cpu = 'avx2'", "given twice"),
        ("environment.VERSION = 12.10", "write it in quotes"),
        ("extra-index = 'https://me:word@host/simple'", "would show this login"),
        ("suffix = 'a b'", "cannot end a distribution's name"),
        ("toolchain-packages = 'nvidia::cudnn'", "names a channel"),
    ],
)
def test_a_wrong_setting_names_its_cause(text, message):
    with pytest.raises(UsageError, match=message):
        resolved(text)


values = st.recursive(
    st.text(max_size=8) | st.booleans() | st.integers() | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["cuda", "6", "when", "url", "deps", "", "a"]), inner)
    ),
    max_leaves=6,
)


@given(st.sampled_from([field.alias for field in Config.model_fields.values()]), values)
def test_any_value_is_refused_in_words_or_survives_a_record(key, value):
    try:
        config = Config.parse({key: value}, "the config")
    except UsageError as error:
        message = error.message
    else:
        assert (
            Config.model_validate_json(config.model_dump_json()).model_dump() == config.model_dump()
        )
        return
    assert message.startswith("In the config")


def test_groups_of_pythons_are_limited_by_what_the_project_requires():
    usable = allowed_pythons(SpecifierSet(">=3.12,<3.14"), find_platform("linux"))
    assert choose_pythons(["all", "free-threaded"], usable, "") == ("3.12", "3.13", "3.13t")
    with pytest.raises(UsageError, match=r"rules out 3\.10"):
        choose_pythons(["3.10"], usable, "it rules out")


def test_a_free_threaded_python_takes_no_abi3_wheel():
    assert [installs(python, ["cp310-abi3-any"]) for python in ("3.14", "3.14t")] == [True, False]
    assert installs("3.14t", ["py3-none-any"])


@pytest.mark.parametrize(
    ("platform", "newest"),
    [("linux", "3.15"), ("linux-aarch64", "3.14"), ("windows", "3.14"), ("macos", "3.14")],
)
def test_all_pythons_are_those_that_are_locked_for_the_platform(platform, newest):
    usable = allowed_pythons(SpecifierSet(), find_platform(platform))
    assert choose_pythons(["all"], usable, "")[-1] == newest
