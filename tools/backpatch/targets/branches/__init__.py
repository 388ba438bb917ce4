"""Git clones as targets: a branch for each release, written without touching the work tree."""
