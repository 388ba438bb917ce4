"""Changing a series. Each command is one function, at the top of its first module below.

Each edits a `SeriesDraft`, which writes all or nothing, and tries patches on a `FixStack`: one
release's source with the fixes laid on it. `variants` records which patch serves which release.

    add         importing -> incoming, arrival, review
    lock, port  lock_and_port -> porting -> merging, upstream_range
    edit        editing -> checkout
    save        saving -> history, review
    others      init, drop, exporting
"""
