"""Getting patched wheels into production: an index, a user's lock file, and their scanner."""
