import family_base
from setuptools import Extension, setup

macros = [("VALUE", str(family_base.value() + 2)), ("INIT", "PyInit_family_plugin")]
setup(ext_modules=[Extension("family_plugin", ["value.c"], define_macros=macros)])
