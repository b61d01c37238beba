"""Looks after a store: what it holds, what may go, and carrying it to another machine."""
