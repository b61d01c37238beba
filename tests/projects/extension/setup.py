# A project with no pyproject.toml and no CMake, whose wheel is tied to one Python.
from setuptools import Extension, setup

setup(name="Answer.Ext", version="2.0+local", ext_modules=[Extension("answer", ["answer.c"])])
