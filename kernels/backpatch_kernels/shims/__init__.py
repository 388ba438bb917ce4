"""Shims fit the kernel package to a line of releases. A patch imports the one that it needs.

Importing a shim loads no Triton and registers nothing.
"""
