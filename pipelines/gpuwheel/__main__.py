"""`python -m gpuwheel`."""

from gpuwheel.cli.app import main

main()
