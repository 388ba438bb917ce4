import sglang_harness.preload  # noqa: F401
