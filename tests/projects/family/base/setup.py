from setuptools import Extension, setup

macros = [("VALUE", "20"), ("INIT", "PyInit_family_base")]
setup(ext_modules=[Extension("family_base", ["value.c"], define_macros=macros)])
