import io
import tarfile

import pytest

from backpatch.distributions import archives
from backpatch.distributions.archives import WheelTree, read_sdist
from backpatch.errors import BackpatchError
from tests.tools.toy import write_sdist, write_wheel


def sdist_with(tmp_path, *members):
    path = tmp_path / "toy-1.0.tar.gz"
    with tarfile.open(path, "w:gz") as tar:
        for name, kind, link in [("toy-1.0/pkg/a.py", tarfile.REGTYPE, ""), *members]:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, link, int(kind == tarfile.REGTYPE)
            tar.addfile(member, io.BytesIO(b"a"))
    return path


@pytest.mark.parametrize(
    ("member", "words"),
    [
        (("toy-1.0/../../x", tarfile.REGTYPE, ""), "would land outside"),
        (("/tmp/x", tarfile.REGTYPE, ""), "would land outside"),
        (("toy-1.0/x", tarfile.SYMTYPE, "../../y"), "points outside"),
        (("toy-1.0/x", tarfile.SYMTYPE, "/y"), "points outside"),
        (("toy-1.0/x", tarfile.LNKTYPE, "y"), "points outside"),
        (("toy-1.0/x", tarfile.FIFOTYPE, ""), "a device or a pipe"),
        (("other/x", tarfile.REGTYPE, ""), "one top folder"),
    ],
)
def test_an_unsafe_sdist_is_refused(tmp_path, member, words):
    with pytest.raises(BackpatchError, match=words):
        read_sdist(sdist_with(tmp_path, member))


def test_links_inside_an_sdist_read_as_copies(tmp_path):
    links = [("toy-1.0/b.py", tarfile.SYMTYPE, "pkg/a.py"), ("toy-1.0/lib", tarfile.SYMTYPE, "pkg")]
    tree = read_sdist(sdist_with(tmp_path, *links))
    assert tree.read("b.py") == tree.read("lib/a.py") == tree.read("pkg/a.py") is not None


@pytest.mark.parametrize(("write", "read"), [(write_wheel, WheelTree), (write_sdist, read_sdist)])
def test_a_cut_or_oversized_archive_is_refused(tmp_path, monkeypatch, write, read):
    path = write(tmp_path, "1.0")
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(BackpatchError, match="is not a sound wheel or sdist"):
        read(path)
    path.write_bytes(whole)
    monkeypatch.setattr(archives, "MAX_WHEEL_BYTES", 100)
    monkeypatch.setattr(archives, "MAX_BYTES_IN_MEMORY", 100)
    with pytest.raises(BackpatchError, match="expands past the limit"):
        read(path)


def test_a_wheel_member_outside_the_tree_is_refused(tmp_path):
    with pytest.raises(BackpatchError, match="would land outside"):
        WheelTree(write_wheel(tmp_path, "1.0", {"../x.py": ""}))
