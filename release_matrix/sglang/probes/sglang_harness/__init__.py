"""Runs an SGLang build's chunked-prefix attention without the server around it."""
