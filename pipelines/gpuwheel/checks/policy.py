"""The libraries that a manylinux tag lets a wheel take from the system."""

import importlib.resources
import json


def system_libraries(tag: str) -> frozenset[str]:
    """Return their names for a tag such as manylinux_2_28_x86_64, from auditwheel's policy."""
    file = importlib.resources.files("auditwheel") / "policy/manylinux-policy.json"
    policies = json.loads(file.read_bytes())
    policy = next(each for each in policies if tag.startswith(f"{each['name']}_"))
    return frozenset([*policy["lib_whitelist"], "ld-linux-x86-64.so.2"])
