"""What a wheel's user needs: the facts of a machine, the choice of a wheel, and a diagnosis.

`gpuwheel install` has to start quickly, so nothing here imports pydantic or a build's code.
"""
