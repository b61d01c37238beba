"""Prints the GPUs that one backend's driver lists, or why it lists none: driver_query BACKEND."""

import json
import os
import sys

from gpuwheel.backends import find_backend
from gpuwheel.backends.base import DriverError

if __name__ == "__main__":
    try:
        devices = [device for device in find_backend(sys.argv[1]).devices() if not device.software]
        text = json.dumps([(gpu.name, gpu.architecture, gpu.driver) for gpu in devices])
    except DriverError as error:
        text = str(error)
    print(text, flush=True)
    os._exit(0)  # Some drivers crash when they are unloaded.
