"""Changing a series. The commands are in `operations`, and `edit` and `save` in `round_trip`.

Each edits a `SeriesDraft`, which writes all or nothing, and tries patches on a `FixStack`: one
release's source with the fixes laid on it. `variants` records which patch serves which release.

    add         incoming -> arrival -> importing -> review
    lock, port  porting -> merging, upstream_range
    edit        editing -> checkout
    save        history -> saving -> review
"""
