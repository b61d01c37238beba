"""What the module's functions do, through the same commands as the command line.

Dagger starts a new Python for every function of a chain, and another to read their types. So the
files outside this folder import it, and with it gpuwheel, only when there is work to do.
"""
