"""Where a plan is written: a wheel, a git branch or a folder."""
