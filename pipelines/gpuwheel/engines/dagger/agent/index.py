"""Lists and hashes a folder."""

import json
from pathlib import Path

from gpuwheel.engines.dagger.agent.places import RESULT, TREE
from gpuwheel.engines.store import entry_of, list_folder

if __name__ == "__main__":
    files = {path: entry_of(Path(TREE, path)) for path in list_folder(Path(TREE))}
    Path(RESULT, "files.json").write_text(json.dumps(files))
