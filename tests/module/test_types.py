"""The Dagger module's types, which load with no engine."""

import dataclasses
import functools
import inspect
import json
import shutil
import subprocess
import sys
import tomllib

import pytest
from dagger.mod._converter import to_typedef

from gpuwheel import Config
from gpuwheel.cli import building
from gpuwheel.cli.options import Options
from gpuwheel.commands.cache import EXPORT_SIZE, PRUNED_SIZE
from gpuwheel.planning.smoke_files import select_smoke_files
from gpuwheel_ci import Gpuwheel
from gpuwheel_ci.order import OPTIONS
from gpuwheel_ci.terminal import BuildError
from gpuwheel_ci.work.variables import read_variables
from support.cli import REPOSITORY

OBJECTS = MAIN, PROJECT, RESULT = [
    Gpuwheel.__dagger_module__.get_object(name) for name in ("Gpuwheel", "Project", "Result")
]
#: The flags of `dagger call` itself, which no argument may be called.
DAGGERS_OWN = {"output", "json", "mod", "debug", "verbose", "quiet", "silent", "progress", "help"}
#: The command line's options that have another name in the module.
RENAMED = {"from_shards": "with_shards", "json": "as_json"}
#: Those that choose the engines, the display or the place of the results, as Dagger itself does.
DAGGERS_JOB = {"engine", "engine_host", "verbose", "output"}


def test_every_function_and_argument_has_a_dagger_type_and_clean_help():
    MAIN.get_constructor()
    for name, function in (item for own in OBJECTS for item in own.functions.items()):
        assert function.doc, name
        assert to_typedef(function.return_type)
        for argument in function.parameters.values():
            assert argument.doc, (name, argument.name)
            assert "`" not in argument.doc, (name, argument.name)
            assert to_typedef(argument.resolved_type)
            assert argument.name not in DAGGERS_OWN


def test_the_module_has_every_option_of_build_and_plan():
    wanted = {field.name for field in dataclasses.fields(Options)}
    for command in (building.build, building.plan):
        wanted |= inspect.signature(command).parameters.keys() - {"options"}
    functions = [MAIN.functions["project"], PROJECT.functions["build"], PROJECT.functions["plan"]]
    offered = {name for function in functions for name in function.parameters}
    offered |= {*PROJECT.functions, *RESULT.fields}
    offered |= {name.removeprefix("with_") for name in PROJECT.functions}
    assert {RENAMED.get(name, name) for name in wanted - DAGGERS_JOB} - offered == set()
    assert set(OPTIONS.values()) == set(inspect.signature(Config.from_options).parameters)


def test_nothing_that_acts_on_the_world_or_reads_a_volume_is_cached():
    for name, function in MAIN.functions.items():
        if name == "publish" or name.startswith("cache_"):
            assert function.cache_policy == "never", name
    assert PROJECT.functions["build"].cache_policy is None


def test_the_default_sizes_are_the_command_lines():
    defaults = [
        MAIN.functions[name].parameters["max_size"].signature.default
        for name in ("cache_export", "cache_prune")
    ]
    assert defaults == [EXPORT_SIZE, PRUNED_SIZE]


def test_reading_the_types_does_not_import_the_pipeline():
    script = "import sys, gpuwheel_ci; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY / "ci/src")
    assert not {b"gpuwheel_ci.work", b"gpuwheel.config.schema"} & set(loaded.split())


def test_variables_are_read_as_they_are_saved_and_never_quoted():
    aws_variables = functools.partial(read_variables, prefix="AWS_", flag="--shared-cache-aws")
    text = "\ufeff# keys\r\nexport AWS_ACCESS_KEY_ID='a'\r\n\r\n aws_secret_access_key = b=c \r\n"
    assert aws_variables(text) == {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b=c"}
    with pytest.raises(BuildError, match=r"^Line 2 of --shared-cache-aws is not AWS_NAME=VALUE\.$"):
        aws_variables("AWS_REGION=x\nPATH=hunter2")


async def test_dagger_json_includes_all_that_the_library_and_its_own_config_read(engine, tmp_path):
    included = json.loads((REPOSITORY / "dagger.json").read_text())["include"]
    for name in (name for name in included if not name.startswith("!")):
        copy = shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy
        copy(REPOSITORY / name, tmp_path / name)
    subprocess.run(["uv", "build", "--quiet", "--wheel", tmp_path], check=True)
    file = tmp_path / "pyproject.toml"
    config = Config.parse(tomllib.loads(file.read_text())["tool"]["gpuwheel"], "")
    files = await select_smoke_files(engine, config.smoke, await engine.create({}), file)
    assert await engine.paths(files) == ["examples/llama-cpp-python/generate.py"]
