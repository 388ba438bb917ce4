import shutil

from backpatch._util.cache import cache_dir, cache_root
from tests.tools.toy import BUGGY, package_files, write_wheel


def states(result):
    return {cell["release"]: cell["state"] for cell in result.json["cells"]}


def test_the_table(toy, backpatch):
    result = backpatch("status", "toy", "toy==7")
    assert result.status == 0
    assert result.out.splitlines()[:5] == [
        "toy  double",
        "1.0  applies",
        "1.1  applies",
        "2.0  upstream",
        "7    unknown",
    ]


def test_a_conflict_is_explained_and_exits_1(toy, backpatch, tmp_path):
    wheel = write_wheel(tmp_path, "1.0+ours", {"toy/calc.py": BUGGY.replace("x + 2", "2 + x")})
    result = backpatch("status", wheel)
    assert result.status == 1
    assert "2 + x" in result.out


def test_only_the_smallest_file_is_read_and_only_once(toy, backpatch):
    write_wheel(toy.index, "1.0", {**package_files("1.0"), "toy/big": str(7**3000)})
    toy.relock()
    first = backpatch("status", "toy==1.0", "toy==2.0", "--json")
    assert [path.name for path in cache_root().rglob("toy-*")] == ["toy-1.0.tar.gz"]
    shutil.rmtree(cache_dir("downloads"))
    second = backpatch("status", "toy==1.0", "toy==2.0", "--json", "--offline")
    assert states(first) == states(second) == {"1.0": "applies", "2.0": "upstream"}


def test_a_fix_that_every_locked_release_has_can_be_retired(toy, backpatch):
    assert backpatch("status", "toy==2.0", "--json").json["retirable"] == []
    for path in toy.index.glob("toy-1*"):
        path.unlink()
    toy.relock()
    assert "`backpatch drop double` retires it" in backpatch("status").out


def test_the_cache_is_shown_and_freed(toy, backpatch):
    backpatch("status")
    (cache_root() / "not-ours").write_text("kept")
    assert backpatch("cache", "--json").json["bytes"]["downloads"] > 0
    backpatch("cache", "--clear", "downloads")
    sizes = backpatch("cache", "--json").json["bytes"]
    assert sizes["downloads"] == 0 < sizes["excerpts"]
    backpatch("cache", "--clear")
    assert [path.name for path in cache_root().iterdir()] == ["not-ours"]


def test_clearing_the_cache_spares_other_files_in_folders_of_the_same_name(toy, backpatch):
    backpatch("status")
    (cache_dir("downloads") / "thesis.pdf").write_text("kept")
    backpatch("cache", "--clear")
    assert [path.name for path in cache_root().rglob("*")] == ["downloads", "thesis.pdf"]
    assert not any(backpatch("cache", "--json").json["bytes"].values())


def test_a_damaged_or_unwritable_cache_changes_no_answer(toy, backpatch):
    expected = backpatch("status").out
    for path in cache_dir("excerpts").iterdir():
        path.write_bytes(path.read_bytes().replace(b"calc", b"colc"))
    for path in cache_dir("downloads").rglob("toy-*"):
        path.write_bytes(path.read_bytes()[:50])
    assert backpatch("status").out == expected
    shutil.rmtree(cache_dir("excerpts"))
    cache_dir("excerpts").write_text("not a folder")
    assert backpatch("status", "--offline").out == expected


def test_forty_fixes_fit_in_100_columns(toy, backpatch):
    ids = [f"a-fix-with-quite-a-long-name-number-{number}" for number in range(39)]
    for fix_id in ids:
        toy.add_fix(fix_id, {}, {f"toy/{fix_id}.py": "x = 1\n"})
    write_wheel(toy.index, "0.9")
    toy.relock()

    lines = backpatch("status").out.splitlines()

    assert max(map(len, lines)) <= 100
    assert lines[0].split() == ["toy", "0.9", "1.0", "to", "1.1", "2.0"]
    assert lines[1].split() == ["double", "no", "patch", "applies", "upstream"]
    assert [line.split()[0] for line in lines[2:41]] == ids
