"""Measures gpuwheel beside what maintainers use today. docs/performance.md has the method."""
