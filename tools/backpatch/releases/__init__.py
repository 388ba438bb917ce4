"""From what a user types to a release, and from a release to its checked stock files."""
