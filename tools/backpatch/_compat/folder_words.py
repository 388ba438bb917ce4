"""Release 0.1.0 named a folder's results by plain strings, which equal today's enums."""

APPLIED = "applied"
ALREADY = "already applied"
CONFLICT = "conflict"
