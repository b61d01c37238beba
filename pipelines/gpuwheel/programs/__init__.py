"""Programs that run inside steps, on the `tools` environment's Python.

They may import the standard library, that environment's packages, and other such modules in the
form `from gpuwheel.a.b import name`, which is how a step finds the files that it must mount.
"""
