"""Takes finished wheels to where users get them: an index, a GitHub Release, or PyPI."""
