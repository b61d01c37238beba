"""Where an agent finds its things. No mount's name can clash with these."""

from pathlib import PurePosixPath

_HOME = PurePosixPath("/.gpuwheel")

PYTHON = str(_HOME / "python")
#: The program, the modules that it imports, and `request.json`.
PROGRAM = str(_HOME / "program")
#: Secrets, which Dagger keeps out of its cache keys. SESSION names the client's connection.
SESSION = str(_HOME / "session")
SETTINGS = str(_HOME / "settings")
#: A volume for what runs at the same time: the events of each step, and the lock on the cores.
SHARED = str(_HOME / "shared")
DOWNLOADS = str(_HOME / "downloads")
#: A volume with a store of the steps' results, which unlike Dagger's own cache can be exported.
STEPS = str(_HOME / "steps")
ARCHIVE = str(_HOME / "archive" / "cache.zip")
#: What the agent has to say. It is cached with the step.
RESULT = str(_HOME / "result")
#: The folder that `index` lists.
TREE = str(_HOME / "tree")
#: The client's end of a shell.
SOCKET = str(_HOME / "terminal")
#: In memory, and so in no cache.
MEMORY = str(_HOME / "memory")
