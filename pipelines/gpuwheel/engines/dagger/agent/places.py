"""The paths that an agent uses inside its container. No mount's name can clash with them."""

from pathlib import PurePosixPath

_HOME = PurePosixPath("/.gpuwheel")

PYTHON = str(_HOME / "python")
#: The program, the modules that it imports, and `request.json`.
PROGRAM = str(_HOME / "program")
#: These two files are Dagger secrets, which stay out of Dagger's cache keys. SESSION holds the name
#: of the client's connection.
SESSION = str(_HOME / "session")
SETTINGS = str(_HOME / "settings")
#: A volume that running agents share. It holds each step's events, and the lock on the cores.
SHARED = str(_HOME / "shared")
DOWNLOADS = str(_HOME / "downloads")
#: A volume with a store of step results. Unlike Dagger's own cache, it can be exported.
STEPS = str(_HOME / "steps")
ARCHIVE = str(_HOME / "archive" / "cache.zip")
#: The folder for the agent's answer. Dagger caches it with the step.
RESULT = str(_HOME / "result")
#: The archives for the shared cache: a step's result, and the entries that its compilers used.
SHARED_RESULT, SHARED_ENTRIES = f"{RESULT}/result.zip", f"{RESULT}/entries.zip"
#: The folder that the `index` agent lists.
TREE = str(_HOME / "tree")
#: The socket that connects a shell to the client's terminal.
SOCKET = str(_HOME / "terminal")
#: A folder in memory, whose files never enter a cache.
MEMORY = str(_HOME / "memory")
