import importlib.metadata

import layered

assert layered.squares(10) == 385, layered.squares(10)
assert importlib.metadata.version(layered.BUILD["name"]) == layered.BUILD["version"]
