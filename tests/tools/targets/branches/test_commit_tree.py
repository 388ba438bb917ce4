import pytest

from backpatch.diff import Message
from backpatch.errors import BackpatchError, Finding
from backpatch.targets.branches.commit_tree import CommitTree
from backpatch.targets.branches.commits import add_commit, is_sealed
from backpatch.targets.branches.repository import Repository
from backpatch.tree import File


@pytest.fixture
def repository(clone):
    (clone.root / "link").symlink_to("toy")
    (clone.root / "vendor").mkdir()
    clone.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    clone.commit("Odd entries", {"to_folder": "x", "to_file/inner": "x", "gone/deep/last": "x"})
    with Repository(clone.root) as repository:
        yield repository


def test_the_tree_is_the_one_that_git_writes(clone, repository):
    changes = {
        "to_folder": None,
        "to_folder/inner": File(b"a\r\n"),
        "to_file/inner": None,
        "to_file": File(b"\0\xff"),
        "gone/deep/last": None,
        "toy.py": File(b"sorts before toy/", executable=True),
        "toy0": File(b"sorts after it"),
        "toy/naïve name": File(b""),
    }
    commit = add_commit(repository, repository.commit_of("HEAD"), changes, Message("Change"))
    clone.git("rm", "-q", *(path for path, file in changes.items() if file is None))
    for path, file in changes.items():
        if file:
            (clone.root / path).parent.mkdir(exist_ok=True)
            (clone.root / path).write_bytes(file.data)
            (clone.root / path).chmod(0o755 if file.executable else 0o644)
    clone.git("add", "-A")
    repository.save()
    assert clone.git("rev-parse", f"{commit}^{{tree}}") == clone.git("write-tree")
    tree = CommitTree(repository, commit)
    assert {path: tree.read(path) for path in changes} == changes
    assert clone.git("ls-tree", "--format=%(objectmode)", commit, "link", "vendor").split() == [
        "120000",
        "160000",
    ]
    assert not {"link", "vendor"} & set(tree.paths())


@pytest.mark.parametrize(
    ("path", "reason"),
    [("link", "symbolic link"), ("link/calc.py", "symbolic link"), ("vendor/x.h", "submodule")],
)
def test_links_and_submodules_are_never_entered(repository, path, reason):
    tree = CommitTree(repository, repository.commit_of("HEAD"))
    with pytest.raises(Finding, match=reason):
        tree.read(path)


def test_a_file_and_a_folder_never_replace_each_other_silently(repository):
    tree = CommitTree(repository, repository.commit_of("HEAD"))
    for path in ("toy", "setup.py/inner", "link/inner"):
        with pytest.raises(Finding, match="must be a"):
            tree.changed({path: File(b"")})


def test_any_author_and_date_give_a_sound_commit(clone, repository):
    tip = repository.commit_of("HEAD")
    assert not is_sealed(repository, tip)
    for author, date in [
        ("Zoë <z@example.org>", "Mon, 01 Jan 2024 05:30:00 +0530"),
        ("<only@example.org>", "Mon, 01 Jan 2024 00:00:00 -0000"),
        ("no address", "no date"),
    ]:
        tip = add_commit(repository, tip, {}, Message("Subject", "", author, date))
        assert is_sealed(repository, tip)
    repository.move_branch("odd", None, tip, "test")
    assert clone.git("log", "--reverse", "--format=%an|%ai", "main..odd").splitlines() == [
        "Zoë|2024-01-01 05:30:00 +0530",
        "only@example.org|2024-01-01 00:00:00 +0000",
        "backpatch|2024-01-01 00:00:00 +0000",
    ]
    assert clone.git("fsck", "--strict") == ""


def test_a_sha256_repository_is_refused_by_name(clone, tmp_path):
    clone.git("init", "--template=", "--object-format=sha256", tmp_path / "new")
    with pytest.raises(BackpatchError, match="SHA-256"):
        Repository(tmp_path / "new")
