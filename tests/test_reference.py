"""The JSON Schema and the reference page, which are made from the config's models."""

import re
import tomllib

import jsonschema
import pytest

from gpuwheel import Config, reference
from support.cli import REPOSITORY


def configs():
    files = [*REPOSITORY.glob("examples/*/*.toml"), *REPOSITORY.glob("tests/projects/*/*.toml")]
    texts = [file.read_text() for file in files if file.name != "Cargo.toml"]
    for page in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]:
        texts += re.findall(r"```toml\n(?!# dagger\.toml\n)(.*?)```", page.read_text(), re.S)
    texts = [re.sub(r"(sha256[:=]|@)\.\.\.", r"\g<1>" + "0" * 64, text) for text in texts]
    for document in map(tomllib.loads, texts):
        if "build-system" not in document or "gpuwheel" in document.get("tool", {}):
            yield document.get("tool", {}).get("gpuwheel", document)


def test_the_committed_files_are_up_to_date():
    for name, text in reference.files().items():
        assert (REPOSITORY / "docs" / name).read_text() == text


def test_every_example_is_valid_for_the_schema_and_for_gpuwheel():
    validator = jsonschema.Draft202012Validator(reference.schema())
    for table in (tables := list(configs())):
        validator.validate(table)
        Config.parse(table, "an example")
    assert len(tables) > 10


@pytest.mark.parametrize("table", [{"bakends": "cpu"}, {"when": {"cuda": {"link": "shared"}}}])
def test_the_schema_rejects_what_gpuwheel_would(table):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(table, reference.schema())
