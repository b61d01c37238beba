"""Keeps a single result out of Dagger's function cache.

Dagger gives a result that was made with a secret only to a session that has set the same secret.
It sees that through an object's public fields, and not through its private ones.
"""

import uuid

import dagger
from dagger import dag


def container_for_once(container: dagger.Container) -> dagger.Container:
    """Return the container, made so that no other session gets it from the cache."""
    name = f"GPUWHEEL_ONCE_{uuid.uuid4().hex}"
    secret = dag.set_secret(name, uuid.uuid4().hex)
    return container.with_secret_variable(name, secret).without_secret_variable(name)


def directory_for_once(directory: dagger.Directory) -> dagger.Directory:
    """Return the directory, made in the same way."""
    return container_for_once(dag.container()).with_directory("/out", directory).directory("/out")
