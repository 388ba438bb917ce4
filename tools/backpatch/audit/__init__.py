"""Which fixes a copy of a release has and lacks, read from its bytes without importing it."""
