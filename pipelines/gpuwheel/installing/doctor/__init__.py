"""`gpuwheel doctor`: reads an installed package, and holds it against this machine."""
