"""The `dagger` engine. docs/dagger.md describes how it works."""
