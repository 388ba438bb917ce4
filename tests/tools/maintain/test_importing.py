import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

import pytest

from backpatch.diff import Message, read_patch
from backpatch.maintain import stack
from backpatch.maintain.naming import UNKNOWN_AUTHOR, fix_id_for, message_for
from tests.tools.clones import Clone, use_awkward_settings
from tests.tools.maintain.support import (
    CALC,
    DRIFTED,
    FLOOR,
    FLOORED,
    GREET,
    fix,
    patched,
    project,
    publish,
    ranges,
    results,
    snapshot,
)
from tests.tools.toy import BUGGY, FIXED, PROBE, patch_text, write_wheel

BARE = """\
--- calc.py.orig
+++ calc.py
@@ -8,2 +8,2 @@
 def half(x):
-    return x / 2
+    return x // 2
"""


def message(fix_id):
    return read_patch(project().patches_folder / fix(fix_id).variants[0].file).commits[0].message


def test_a_bare_diff_finds_its_folder_release_title_and_links(toy, ok, file):
    prose = "Round down for https://me:secret@example.org/bug/7. It was up.\n\n"
    run = ok("add", file("07-floor.diff", prose + BARE))
    assert ranges("floor") == {"floor/2.0.patch": "==2.0"}
    assert fix("floor").title == "Round down for https://example.org/bug/7"
    assert fix("floor").links == ("https://example.org/bug/7",)
    assert message("floor").author == UNKNOWN_AUTHOR
    assert patched(toy, "2.0") == FLOORED
    assert "`backpatch port floor`" in run.err
    assert not any(b"secret" in (data or b"") for data in snapshot(toy).values())


def test_a_patch_needs_only_the_fixes_that_it_cannot_go_without(toy, ok, file):
    on_top = patch_text({CALC: FIXED}, {CALC: FIXED.replace("x * 2", "x * 2.0")})
    apart = patch_text({CALC: FIXED}, {CALC: f"{FIXED}\n\nHALF = 0.5\n"})
    ok("add", file("a.patch", on_top), file("b.patch", apart), "-r", "toy==1.0")
    assert (fix("a").needs, fix("b").needs) == (("double",), ())
    assert patched(toy, "1.0", fix_ids=["b"]) == f"{BUGGY}\n\nHALF = 0.5\n"
    assert (message("a").author, message("a").body) == ("A <a@example.org>", "Why.")


def test_a_quilt_series_gives_the_order_and_the_level(ok, file):
    file("patches/z.patch", GREET)
    file("patches/a.patch", BARE.replace(" calc.py", " x/y/toy/calc.py"))
    file("patches/unlisted.patch", "not a patch")
    series = file("patches/series", "# Ours.\nz.patch\n\na.patch -p2  # deep\n")
    ok("add", series.parents[1])
    assert [each.id for each in project().series.fixes] == ["double", "z", "a"]


def test_one_bad_patch_keeps_the_whole_folder_out(refused, file):
    file("1.patch", GREET)
    folder = file("2.patch", BARE.replace("x / 2", "x / 3")).parent
    complaint = refused("add", folder, status=1)
    assert "2.patch: toy/calc.py: hunk 1" in complaint
    assert "--release" in complaint


def test_copies_for_each_release_become_variants_and_identical_ones_one(toy, ok, file, refused):
    publish(toy, "2.1", DRIFTED)
    ok("add", file("a/floor.patch", BARE), "-r", "1.0")
    same = ok("add", file("b/floor.patch", BARE), "-r", "1.1", "--json")
    other = ok("add", file("c/floor.patch", BARE.replace("half", "halve")), "-r", "2.1", "--json")
    assert [*results(same).values(), *results(other).values()] == ["widened", "new variant"]
    assert ranges("floor") == {"floor/1.0.patch": ">=1.0,<=1.1", "floor/2.1.patch": "==2.1"}
    assert "already" in refused("add", file("a/floor.patch", BARE), "-r", "1.0", status=0)
    rival = file("d/floor.patch", BARE.replace("x // 2", "x >> 1"))
    assert "has another patch for toy==1.0" in refused("add", rival, "-r", "1.0")


def test_hunks_for_unpublished_tests_are_kept_and_bundles_left_out(toy, ok, file):
    before = {CALC: FIXED, "tests/test_calc.py": "a\nb", "NEWS": "old\n"}
    after = {CALC: FLOORED, "tests/test_calc.py": "a\nc", "NEWS": "new\n"}
    after["toy/_backpatch/__init__.py"] = "HELPS = True\n"
    run = ok("add", file("floor.patch", patch_text(before, after)), "-r", "1.0", "--exclude", "N*")
    assert "does not publish it: tests/test_calc.py" in run.out
    stored = read_patch(project().patches_folder / "floor/1.0.patch")
    assert [each.path for each in stored.files()] == [f"b/{CALC}", "b/tests/test_calc.py"]
    assert list(stored.files())[1].hunks[0].new == [b"a\n", b"c"]


def test_a_file_that_only_the_wheel_has_can_be_patched(toy, ok, file):
    publish(toy, "3.0")
    write_wheel(toy.index, "3.0", {CALC: BUGGY, "toy/made.py": "A = 1\n"})
    ok(
        "add",
        file("made.patch", patch_text({"toy/made.py": "A = 1\n"}, {"toy/made.py": "A = 2\n"})),
        "-r",
        "3.0",
    )
    assert ok("build", "toy==3.0", "--json").json["builds"][0]["fixes"][1]["state"] == "applies"


def test_p_and_directory_place_what_cannot_be_worked_out(toy, ok, file):
    new = patch_text({}, {"x/greet.py": "HELLO = 1\n"})
    ok("add", file("greet.patch", new), "-p2", "--directory", "toy")
    assert patched(toy, "2.0", "toy/greet.py") == "HELLO = 1\n"


def test_a_probe_can_come_later(toy, ok, file):
    ok("add", file("half-down.patch", FLOOR))
    revision = project().series.revision
    ok("add", "--id", "half-down", "--probe", file("check.py", PROBE), "--affects", ">=2")
    assert fix("half-down").probe.file == "probes/test_half_down.py"
    assert (str(fix("half-down").affects), project().series.revision) == (">=2", revision)


@pytest.fixture
def clone(toy, tmp_path):
    return Clone.of_toy(tmp_path / "clone")


def test_commits_become_a_fix_each_or_one_with_an_id(toy, ok, clone, refused):
    clone.commit("Round down (#12)", {CALC: FLOORED})
    clone.commit("Greet", {"toy/greet.py": "HELLO = 'é'\n"})
    assert "no commit 'v9'" in refused("add", "--clone", clone.root, "v9..main")
    squashed = ok("add", "--clone", clone.root, "v2.0..", "--id", "both", "--dry-run", "--json")
    assert results(squashed) == {("both", "2.0"): "added"}
    ok("add", "--clone", clone.root, "v2.0..main")
    assert message("round-down").author == "Some One <one@example.org>"
    assert patched(toy, "2.0", "toy/greet.py", ["greet"]) == "HELLO = 'é'\n"


def test_a_commit_that_fits_no_release_is_merged_from_its_parent(toy, ok, clone):
    later = FIXED.replace("x * 2", "x + x")
    clone.commit("Drift", {CALC: later.replace("def half", "# Half.\ndef half")})
    clone.commit("Floor", {CALC: later.replace("def half", "# Half.\ndef half").replace("/", "//")})
    assert "merged three-way" in ok("add", "--clone", clone.root, "HEAD").out
    assert patched(toy, "2.0") == FLOORED


class Forge(BaseHTTPRequestHandler):
    def do_GET(self):
        found = self.path == "/toy/pull/5.patch?token=secret" and "Authorization" in self.headers
        self.send_response(200 if found else 404)
        self.end_headers()
        self.wfile.write(FLOOR)

    def log_message(self, *arguments):
        pass


def test_a_url_is_linked_without_its_password(toy, ok, refused):
    with HTTPServer(("127.0.0.1", 0), Forge) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"127.0.0.1:{server.server_port}/toy"
        try:
            missing = refused("add", f"http://me:secret@{address}/pull/6?token=secret")
            run = ok("add", f"http://me:secret@{address}/pull/5?token=secret")
        finally:
            server.shutdown()
    assert "HTTP 404" in missing
    assert fix("round-halves-down").links == (f"http://{address}/pull/5",)
    assert "secret" not in missing + run.out + run.err + toy.series_file.read_text()


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("series", "a.patch -R\n", "line 1: only -pN"),
        ("series", "gone.patch\n", "cannot read the patch"),
        ("page.patch", "<html>", "is a web page"),
        ("out.patch", BARE.replace(" calc.py", " toy/../../calc.py"), "outside the tree"),
    ],
)
def test_bad_input_is_named(refused, file, name, content, expected):
    assert expected in refused("add", file(name, content))


@pytest.mark.parametrize(
    ("stem", "subject", "expected"),
    [
        ("speed_knobs", "Anything", "speed_knobs"),
        ("0001-Keep-the-cache-wa", "Keep the cache warm", "keep-the-cache-warm"),
        ("0.9.2", "[Bugfix] Naïve split (#12)", "naive-split"),
        ("", "修正", "fix"),
    ],
)
def test_ids(stem, subject, expected):
    assert fix_id_for(stem, subject) == expected


def test_every_author_is_credited():
    debian = Message(body="Description: Floor\nAuthor: D <d@example.org>\nForwarded: no")
    joined = message_for([debian, Message("Tidy", "", "E <e@example.org>")], "id")
    body = "Forwarded: no\n\nTidy\n\nCo-authored-by: E <e@example.org>"
    assert joined == Message("Floor", body, "D <d@example.org>")


def test_a_patch_made_on_stock_goes_on_top_of_the_series(toy, ok, file):
    on_stock = patch_text({CALC: BUGGY}, {CALC: BUGGY.replace("def half", "def halve")})
    assert "combined" in ok("add", file("rename.patch", on_stock), "-r", "1.0").out
    assert patched(toy, "1.0") == FIXED.replace("def half", "def halve")


def test_fuzz_stores_an_exact_patch(toy, ok, refused, file):
    old = FIXED.replace("x * 2", "x + x")
    drifted = file("floor.patch", patch_text({CALC: old}, {CALC: old.replace("def half", "def h")}))
    assert "--fuzz" in refused("add", drifted, status=1)
    assert "hunk 1 went in at line 8, with fuzz 1" in ok("add", drifted, "--fuzz").out
    assert patched(toy, "2.0") == FIXED.replace("def half", "def h")


def test_advisories_are_checked_and_added_once(ok, refused, file):
    ok("add", file("greet.patch", GREET), "--advisory", "CVE-2024-35195")
    ok("add", "--id", "greet", "--advisory", "CVE-2024-35195", "--advisory", "CVE-2024-47081")
    assert fix("greet").advisories == ("CVE-2024-35195", "CVE-2024-47081")
    assert "soon" in refused("add", "--id", "greet", "--advisory", "soon")


def test_a_commit_whose_parent_a_shallow_clone_lacks_is_refused(clone, refused, tmp_path):
    clone.commit("Floor", {CALC: FLOORED})
    shallow = clone.copy(tmp_path / "shallow", "--depth=1")
    assert "git fetch --deepen" in refused("add", "--clone", shallow.root, "HEAD")


def test_the_tags_that_hold_a_commit_give_its_upstream_range(toy, ok, clone, tmp_path, monkeypatch):
    clone.commit("Floor", {CALC: FLOORED})
    clone.git("tag", "v3.0")
    use_awkward_settings(tmp_path / "hooks", monkeypatch)
    ok("add", "--clone", clone.root, "HEAD")
    assert str(fix("floor").upstream) == ">=3.0"
    publish(toy, "4.0", FIXED)  # which has lost it again, though no commit says so
    ok("port", "floor", "4.0", "--no-probes")
    assert str(fix("floor").upstream) == ">=3.0,<4.0"


def test_a_chain_of_needs_applies_each_patch_a_few_times(toy, ok, file, monkeypatch):
    def text(fixed):
        return "".join(f"n{n} = {-n if n < fixed else n}\n" for n in range(1, 50))

    publish(toy, "3.0", text(1))
    for n in range(1, 41):
        patch = file(f"fix-{n:02}.patch", patch_text({CALC: text(n)}, {CALC: text(n + 1)}))
    counted = mock.Mock(wraps=stack.put_in)
    monkeypatch.setattr(stack, "put_in", counted)

    ok("add", patch.parent, "--release", "3.0")

    assert fix("fix-40").needs == ("fix-39",)
    assert 40 < counted.call_count < 40 * 8


def test_a_new_probe_does_not_overwrite_one_that_another_fix_uses(toy, ok, file):
    shared = toy.root / "release_matrix/toy/probes/test_double.py"
    ok("add", file("half-down.patch", FLOOR), "--probe", shared)
    ok("add", "--id", "half-down", "--probe", file("check.py", "def test_half(): pass\n"))
    assert (shared.read_text(), fix("half-down").probe.file) == (PROBE, "probes/test_half_down.py")


def test_a_patch_that_is_wholly_excluded_is_skipped_among_others(toy, ok, file):
    tests = file("tests.patch", "--- a/tests/t.py\n+++ b/tests/t.py\n@@ -1 +1 @@\n-a\n+b\n")
    run = ok("add", tests, file("half-down.patch", FLOOR), "--exclude", "tests/*")
    assert "tests.patch" in run.err
    assert [each.id for each in project().series.fixes] == ["double", "half-down"]
