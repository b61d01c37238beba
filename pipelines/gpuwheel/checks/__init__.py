"""Reads wheels and binaries, and finds their faults. None of a wheel's code is run.

These modules also run inside steps, under the rules in `gpuwheel.programs`.
"""
