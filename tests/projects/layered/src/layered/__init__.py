import json
from pathlib import Path

from layered._native import squares

__all__ = ["BUILD", "squares"]
BUILD = json.loads(Path(__file__).with_name("build_info.json").read_bytes())
