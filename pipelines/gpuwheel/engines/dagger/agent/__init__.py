"""Programs that run in Dagger's containers, beside the steps, on a Python of their own."""
