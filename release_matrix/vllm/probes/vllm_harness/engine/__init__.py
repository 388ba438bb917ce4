"""Serves a small random model with a build's whole engine and its native code, on a GPU."""
