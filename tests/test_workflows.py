"""The GitHub workflows that the repository has, and those that its docs show."""

import re
import subprocess

from driving import REPOSITORY
from gpuwheel.engines.values import Environment
from gpuwheel.relock import solve


async def test_actionlint_finds_nothing(engine, tmp_path):
    packages = await solve(["actionlint", "shellcheck"])
    installed = await engine.install(Environment(mount="lint", packages=packages))
    await engine.export(await engine.select(installed.tree, "", ["bin", "lib"]), tmp_path)
    workflows = sorted(REPOSITORY.glob(".github/workflows/*.yml"))
    for page in REPOSITORY.glob("docs/*.md"):
        for number, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)):
            workflows.append(tmp_path / f"{page.stem}-{number}.yml")
            workflows[-1].write_text(text)
    assert len(workflows) >= 2
    argv = [tmp_path / "bin/actionlint", f"-shellcheck={tmp_path}/bin/shellcheck", *workflows]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
