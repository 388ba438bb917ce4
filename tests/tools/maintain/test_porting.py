from packaging.version import Version

from tests.tools.maintain.support import (
    CALC,
    DRIFTED,
    GREET,
    REWRITTEN,
    fix,
    patched,
    project,
    publish,
    ranges,
    results,
)
from tests.tools.toy import BUGGY, FIXED, patch_text, write_sdist

QUICK = ("--no-probes", "--json")


def test_lock_says_what_each_release_means_and_records_what_is_upstream(toy, ok):
    for version, calc in {"1.0.1": BUGGY, "1.0.2": DRIFTED, "1.2": BUGGY, "1.3": FIXED}.items():
        publish(toy, version, calc)
    run = ok("lock", ">1.0", *QUICK)
    assert list(results(run).values()) == [
        *("applies", "conflict", "applies", "no patch", "upstream", "upstream")
    ]
    assert run.json["locked"] == ["1.0.1", "1.0.2", "1.2", "1.3"]
    assert (fix("double").upstream.parts, project().series.revision) == ((">=2", "==1.3"), 3)


def test_a_probe_that_passes_on_stock_makes_a_fix_upstream(toy, ok):
    publish(toy, "1.2", REWRITTEN)
    publish(toy, "1.3", BUGGY.replace("x + 2", "x + x"))
    found = results(ok("lock", "1.2", "1.3", "--json"))
    assert found == {("double", "1.2"): "no patch", ("double", "1.3"): "upstream"}
    assert Version("1.3") in fix("double").upstream


def test_a_locked_hash_never_changes(toy, refused):
    write_sdist(toy.index, "1.0", {CALC: "import os\n"})
    assert "and the lock has" in refused("lock", "toy==1.0")


def test_port_widens_merges_and_shares_what_it_merged(toy, ok, refused):
    for version, calc in {"1.2": BUGGY, "1.3": DRIFTED, "1.4": f"# Lower.\n{DRIFTED}"}.items():
        publish(toy, version, calc)
    run = ok("port", "1.4", "1.3", "toy==1.2", *QUICK)
    assert list(results(run).values()) == ["widened", "merged", "widened"]
    assert ranges("double") == {
        "double/1.0.patch": ">=1.0,<=1.2",
        "double/1.3.patch": ">=1.3,<=1.4",
    }
    assert patched(toy, "1.3") == DRIFTED.replace("x + 2", "x * 2")
    assert b"From: A <a@example.org>" in (toy.root / "patches/toy/double/1.3.patch").read_bytes()
    assert project().series.revision == 4
    assert "nothing to port" in refused("port", status=0)


def test_a_release_inside_a_range_is_carved_out(toy, ok):
    publish(toy, "1.0.5", DRIFTED)
    ok("port", "double", "1.0.5", *QUICK)
    assert ranges("double") == {
        "double/1.0.patch": "==1.0 or ==1.1",
        "double/1.0.5.patch": "==1.0.5",
    }


def test_a_conflict_blocks_only_what_needs_it(toy, ok, backpatch, file):
    on_top = patch_text({CALC: FIXED}, {CALC: FIXED.replace("x * 2", "x * 2.0")})
    ok("add", file("float.patch", on_top), file("greet.patch", GREET), "-r", "1.1")
    publish(toy, "1.2", REWRITTEN)
    run = backpatch("port", "1.2", *QUICK)
    assert (run.status, list(results(run).values())) == (1, ["conflict", "blocked", "widened"])
    assert run.json["fixes"][0]["remarks"][0].startswith("toy/calc.py:5: conflict")
    assert "`backpatch edit toy==1.2`" in run.err
    assert ranges("double") == {"double/1.0.patch": ">=1.0,<=1.1"}
    assert ranges("greet") == {"greet/1.1.patch": ">=1.1,<=1.2"}


def test_a_fix_is_upstream_whatever_its_notes_say(toy, ok, file):
    publish(toy, "2.1", FIXED, {"NEWS.md": "old\n"})
    publish(toy, "2.2", f"{FIXED}A = 1\n", {"NEWS.md": "theirs\n"})
    change = patch_text(
        {CALC: FIXED, "NEWS.md": "old\n"}, {CALC: f"{FIXED}A = 1\n", "NEWS.md": "ours\n"}
    )
    ok("add", file("a.patch", change), "-r", "2.1")
    assert results(ok("port", "a", "2.2", *QUICK)) == {("a", "2.2"): "upstream"}


def test_variants_that_differ_only_in_line_numbers_become_one(toy, ok):
    toy.write_patch("double/1.1.patch", {CALC: f"#\n{BUGGY}"}, {CALC: f"#\n{FIXED}"})
    second = '[[fix.patch]]\nfile = "double/1.1.patch"\nreleases = "==1.1"\nbase = "1.1"'
    toy.edit_series('">=1.0,<=1.1"\nbase = "1.0"', f'"==1.0"\n\n{second}')
    ok("port", *QUICK)
    assert ranges("double") == {"double/1.0.patch": ">=1.0,<=1.1"}
    assert not (toy.root / "patches/toy/double/1.1.patch").exists()


def test_a_tag_s_own_patch_is_left_in_place(toy, ok):
    publish(toy, "1.2", DRIFTED)
    with toy.series_file.open("a") as series:
        series.write('[[fix.patch]]\nfile = "double/1.0.patch"\nreleases = "==1.2"\nonly = "tag"\n')
    ok("port", "1.2", *QUICK)
    assert [variant.only for variant in fix("double").variants] == ["", "tag", "published"]


def test_a_port_can_start_from_a_release_that_was_dropped(toy, ok):
    publish(toy, "1.2", DRIFTED)
    ok("drop", "<2")
    assert results(ok("port", "1.2", *QUICK)) == {("double", "1.2"): "merged"}
    assert list(map(str, project().lock)) == ["1.2", "2.0"]


def test_a_port_follows_the_code_into_src_and_back(toy, ok, file):
    publish(toy, "1.2", prefix="src/")
    ok("add", file("greet.patch", GREET), "-r", "1.2", "-p1")
    ok("port", *QUICK)
    assert patched(toy, "1.0", "toy/greet.py") == patched(toy, "1.2", "src/toy/greet.py")
    assert patched(toy, "1.0", "toy/greet.py") == "HELLO = 1\n"
    assert patched(toy, "1.2", f"src/{CALC}") == FIXED
    ok("status")


def test_mistyped_names_are_refused(refused):
    assert "neither a fix nor a release. The fixes are: double" in refused("port", "dubble", "1.0")
    assert "lock 'toy>5'" in refused("port", ">5")
    assert "PROJECT==VERSION" in refused("lock", "toy-1.0.tar.gz")


def test_lock_probes_only_the_releases_that_are_news(toy, ok):
    publish(toy, "1.0.5")
    said = ok("lock", "<2").err
    assert said.count("Running the probe") == said.count("on stock toy 1.0.5") == 1


def test_a_conflict_that_repeats_is_told_once(toy, backpatch):
    publish(toy, "1.2", REWRITTEN)
    publish(toy, "1.3", f"# Lower.\n{REWRITTEN}")
    said = backpatch("port", "1.2", "1.3", "--no-probes").out
    assert (said.count("toy/calc.py:"), said.count("as on 1.2")) == (1, 1)


def test_a_release_with_a_part_of_the_fix_gets_the_rest(toy, ok, backpatch):
    toy.edit_series(
        "[fix.probe]", '[[fix.partial]]\nreleases = ">1.1,<2"\nhas = ["2"]\n[fix.probe]'
    )
    for version, calc in {"1.2": BUGGY, "1.3": DRIFTED, "1.4": REWRITTEN, "1.5": FIXED}.items():
        publish(toy, version, calc)
    assert set(results(ok("lock", ">1.1,<2", "--no-probes", "--json")).values()) == {"partial"}

    ported = ok("port", ">1.1,<2", "--no-probes", "--json")

    assert list(results(ported).values()) == ["widened", "merged", "partial", "partial"]
    assert "The rest does not merge" in ported.json["fixes"][2]["detail"]
    assert patched(toy, "1.3") == DRIFTED.replace("x + 2", "x * 2")
    assert backpatch("edit", "1.4").status == 1
    (toy.root / "edit/toy-1.4" / CALC).write_text(FIXED)
    ok("save")
    assert patched(toy, "1.4") == FIXED
