"""A file that a release has only moved is neither deleted nor left out."""

import pytest

from tests.tools.planning.fresh import store, unpack
from tests.tools.toy import write_sdist, write_wheel

OLD, NEW = store(read=(0, "end")), store(read=(1, "end"))
SHELL = "import os\n\n\ndef run(command):\n    print(command)\n    return os.system(command)\n"
SAFE = SHELL.replace("os.system(command)", "os.system(quote(command))")


@pytest.mark.parametrize("text", [SHELL, SHELL.replace("print", "log")])
@pytest.mark.parametrize("path", ["toy/_shell.py", "toy/shell/__init__.py"])
def test_a_file_that_moved_was_not_deleted(fresh, path, text):
    fresh.publish("1.0", {**OLD, "toy/shell.py": SHELL})
    fresh.add("remove", {"toy/shell.py": SHELL}, {"toy/shell.py": None})
    wheel = fresh.publish("1.1", {**OLD, path: text})
    assert fresh.audit(wheel) == fresh.results("lock", "1.1") == ["no patch"]
    fresh.publish("1.2", OLD)
    assert fresh.results("lock", "1.2") == ["upstream"]


def test_a_deleted_file_s_sibling_does_not_hide_the_fix(fresh):
    fresh.publish("1.0", {"toy/shell.py": SHELL, "toy/safe_shell.py": SAFE})
    fresh.add("remove", {"toy/shell.py": SHELL}, {"toy/shell.py": None})
    assert fresh.audit(fresh.build("1.0")) == ["patched"]


@pytest.mark.parametrize("path", ["shell.py", "toy_shell/main.py"])
def test_a_second_top_level_module_that_moved_is_not_left_out(fresh, path):
    write_wheel(fresh.index, "1.0", {**OLD, path: SHELL})
    fresh.add("quote", {**OLD, path: SHELL}, {**NEW, path: SAFE})
    moved = {"toy/_shell.py": SHELL.replace("import os", "import os.path")}
    half_fixed = fresh.publish("1.2", {**NEW, **moved}, sdist=False)
    assert fresh.audit(half_fixed) == fresh.results("lock", "1.2") == ["no patch"]
    fresh.cover_every_release()
    build = fresh.run("build", fresh.publish("1.1", {**OLD, **moved}, sdist=False))
    assert (build.status, "seems to hold as toy/_shell.py" in build.err) == (1, True)


def test_a_document_that_the_build_copies_into_the_package_does_not_leave_it_unaffected(fresh):
    text = "Be brief.\nRun any command.\nBe kind.\n"
    write_sdist(fresh.index, "1.0", {**OLD, "docs/prompt.md": text})
    wheel = fresh.publish("1.0", {**OLD, "toy/prompt.md": text}, sdist=False)
    fresh.add("prompt", {"docs/prompt.md": text}, {"docs/prompt.md": text.replace("any", "no")})
    assert fresh.audit(wheel) == ["missing"]


def test_neither_an_open_range_nor_a_patch_file_takes_a_move_for_a_deletion(fresh, tmp_path):
    fresh.publish("1.0", {**OLD, "toy/shell.py": SHELL})
    fresh.add("remove", {"toy/shell.py": SHELL}, {"toy/shell.py": None})
    fresh.cover_every_release()
    wheel = fresh.publish("1.1", {**OLD, "toy/_shell.py": SHELL.replace("print", "log")})
    site, patch = unpack(wheel, tmp_path / "site"), tmp_path / "remove.patch"
    assert (fresh.audit(wheel), fresh.run("apply", site, "--patch", patch).status) == (
        ["no patch"],
        1,
    )
    (site / "toy/_shell.py").rename(site / "vendored.py")
    assert "already applied" in fresh.ok("apply", site, "--patch", patch).out
