import pytest
from packaging.version import Version

from backpatch.errors import BackpatchError
from backpatch.tree import CopyKind
from backpatch.workspace import BugStatus, Range, builtin_root, load_workspace


def problems(toy):
    with pytest.raises(BackpatchError) as caught:
        load_workspace(toy.root)
    return str(caught.value)


def test_every_problem_is_reported_at_once_with_its_file(toy):
    toy.add_fix("extra", {}, {"toy/new.py": "x = 1\n"}, 'needs = ["absent"]\nsymtom = "typo"')
    (toy.root / "patches/toy/extra/1.0.patch").unlink()
    toy.edit_series('base = "1.0"', '[[fix.patch]]\nfile = "double/1.0.patch"\nreleases = ">=1.1"')
    lock = toy.root / "release_matrix/toy/lock.toml"
    lock.write_text(lock.read_text().replace('sha256 = "', 'sha256 = "x', 1))

    header, *lines = problems(toy).splitlines()

    assert "5 problems" in header
    for path, words in [
        (toy.series_file, "fix extra: unknown key 'symtom'. Did you mean 'symptom'?"),
        (toy.series_file, "extra/1.0.patch does not exist"),
        (toy.series_file, "needs 'absent', and there is no such fix"),
        (toy.series_file, "overlap: both hold 1.1"),
        (lock, "'sha256' must be 64"),
    ]:
        assert any(str(path) in line and words in line for line in lines), words


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("format = 1", "format = 2", "has format 2, and this backpatch reads up to 1"),
        ("format = 1", "", "'format' is missing"),
        ("format = 1", "format = ", "is not valid TOML"),
        ("revision = 3", 'revision = "3"', "'revision' must be a whole number, not '3'"),
        ("revision = 3", "revision = true", "'revision' must be a whole number"),
        ("revision = 3", 'revision = 3\ntag = "latest"', "'tag' must hold {version}"),
        ('project = "toy"', 'project = "other"', "its folder must be named 'other'"),
        ('affects = "<2"', 'affects = "1.0"', "'affects' must be like"),
        ('id = "double"', 'id = "a/b"', "'id' may hold only"),
        ('"double/1.0.patch"', '"../../x.patch"', "'file' must be a relative path"),
        ('into = "toy/_backpatch"', 'into = "/etc"', "'into' must be a relative path"),
        ('bundles = ["helpers"]', 'bundles = ["other"]', "there is no [bundle.other]"),
        ('bundles = ["helpers"]', 'needs = ["double"]', "must come before it"),
        ("test_double.py", "test_other.py", "test_other.py does not exist"),
        ("[fix.probe]", '[fix.probe]\nfails-with = "("', "is not a regular expression"),
        ('base = "1.0"', 'only = "wheel"', "'only' must be"),
        ("[[fix.patch]]", "[fix.patch]", "'patch' must be a list"),
        ("[bundle.helpers]", '[layout]\n"src" = ""\n[bundle.helpers]', "ends in '/'"),
    ],
)
def test_a_mistake_is_named(toy, old, new, words):
    toy.edit_series(old, new)
    assert words in problems(toy)


def test_a_need_must_have_a_patch_wherever_it_is_affected(toy):
    toy.add_fix("extra", {}, {"toy/new.py": "x = 1\n"}, 'needs = ["double"]')
    toy.edit_series(">=1.0,<=1.1", "==1.0")
    assert "needs 'double', which has no patch for 1.1" in problems(toy)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_series_saved_on_windows_reads_the_same(toy, encoding):
    before = load_workspace(toy.root).project("toy").series
    toy.series_file.write_bytes(toy.series_file.read_text().replace("\n", "\r\n").encode(encoding))
    assert load_workspace(toy.root).project("toy").series == before


@pytest.mark.parametrize(
    ("first", "second", "overlap"),
    [
        ("<1.1", ">=1.1", False),
        ("<=1.1", ">=1.1", True),
        (">1.1", "<1.2", True),
        ("<3", "<4", True),
        ("==1.*", "==2.*", False),
        ("==1.*", ">1.7,!=1.8", True),
        ("==0.2.1", ">=0.2.1.post1", False),
    ],
)
def test_ranges_overlap_even_where_nothing_is_locked(first, second, overlap):
    assert (Range((first,)).shared_with(Range((second,))) is not None) == overlap


def test_a_tag_can_have_a_fix_that_its_published_files_lack(toy):
    toy.edit_series('affects = "<2"', 'affects = "<2"\nupstream-in-tags = "==1.0"')
    fix = load_workspace(toy.root).project("toy").series.fix("double")
    assert fix.bug_status(Version("1.0"), CopyKind.TAG) is BugStatus.UPSTREAM
    assert fix.variant(Version("1.0"), CopyKind.TAG) is None
    assert fix.variant(Version("1.0+local"), CopyKind.SDIST) is not None


def test_the_workspace_is_the_current_folders_else_the_builtin_one(toy, monkeypatch):
    monkeypatch.chdir(toy.root / "patches")
    assert load_workspace().root == toy.root
    monkeypatch.chdir(toy.index)
    assert load_workspace().root == builtin_root()
    with pytest.raises(BackpatchError, match="is not a workspace"):
        load_workspace(toy.index)


def test_advisories_are_read_as_their_issuers_write_them(toy):
    toy.edit_series('affects = "<2"', 'advisories = ["cve-2024-35195", "ghsa-9WX4-h78v-vm56"]')
    (fix,) = load_workspace(toy.root).project("toy").series.fixes
    assert fix.advisories == ("CVE-2024-35195", "GHSA-9wx4-h78v-vm56")

    toy.edit_series("cve-2024-35195", "CVE-2024")
    assert "'CVE-2024' is not an advisory's id" in problems(toy)


def test_skipping_a_fix_skips_those_that_need_it_where_it_is_needed(toy):
    toy.add_fix("second", {}, {"toy/a.py": ""}, 'needs = ["double"]')
    toy.add_fix("third", {}, {"toy/b.py": ""}, 'needs = ["second"]')
    toy.add_fix("apart", {}, {"toy/c.py": ""})
    toy.edit_series('upstream = ">=2"', 'upstream = ">=1.1"')
    series = load_workspace(toy.root).project("toy").series

    assert series.select(Version("1.0"), skipped=["double"]) == ["apart"]
    assert series.select(Version("1.0"), ["third"], ["second"]) == ["double"]
    assert series.select(Version("1.1"), skipped=["double"]) is None


def test_no_need_brings_a_skipped_builtin_fix_back():
    for project in load_workspace(builtin_root()).projects.values():
        series = project.series
        for version in project.lock:
            for fix in (fix for fix in series.fixes if fix.wants_patch(version)):
                kept = series.choose(series.select(version, skipped=[fix.id]))
                assert fix not in kept, f"{fix.id} on {version}"
