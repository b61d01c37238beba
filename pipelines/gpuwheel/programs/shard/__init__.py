"""Runs one machine's share of a step's compiles."""
