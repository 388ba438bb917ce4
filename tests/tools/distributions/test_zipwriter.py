import io
import zipfile

from hypothesis import given, settings
from hypothesis import strategies as st

from backpatch.distributions import zipwriter
from backpatch.distributions.zipwriter import Stamp, ZipWriter

NAMES = st.text("abé中, ", min_size=1, max_size=8)


def copied(source):
    out = io.BytesIO()
    writer = ZipWriter(out)
    with zipfile.ZipFile(source) as archive:
        for member in archive.infolist():
            writer.copy(member.filename, member, source, Stamp.of(member))
    writer.add("added/new", b"new", Stamp.plain(executable=True))
    writer.finish()
    return zipfile.ZipFile(out)


def zipped(members):
    source = io.BytesIO()
    with zipfile.ZipFile(source, "w") as archive:
        for name, (data, deflate) in members.items():
            archive.writestr(name, data, zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED)
    return source


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.dictionaries(NAMES, st.tuples(st.binary(max_size=300), st.booleans()), max_size=6))
def test_zipfile_reads_back_what_was_copied(members):
    with copied(zipped(members)) as archive:
        found = {name: archive.read(name) for name in archive.namelist()}
    assert found == {**{name: data for name, (data, _) in members.items()}, "added/new": b"new"}


def test_large_sizes_and_offsets_go_into_zip64_fields(monkeypatch):
    monkeypatch.setattr(zipwriter, "ZIP64_FROM", 100)
    with copied(zipped({"big": (b"x" * 500, False), "late": (b"y", True)})) as archive:
        assert [len(member.extra) for member in archive.infolist()] == [20, 12, 12]
        assert [archive.read(name) for name in ("big", "late")] == [b"x" * 500, b"y"]


def test_more_members_than_a_plain_zip_counts():
    out = io.BytesIO()
    writer = ZipWriter(out)
    for number in range(65_600):
        writer.add(str(number), b"", Stamp.plain())
    writer.finish()
    with zipfile.ZipFile(out) as archive:
        assert len(archive.namelist()) == 65_600
