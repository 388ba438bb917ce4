"""Caching, shards and the reports of a whole matrix."""

from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from backpatch._util import digests
from backpatch._util.cache import cache_root
from backpatch.matrix.runner import run_matrix
from backpatch.releases.selection import select_releases
from backpatch.releases.stock_files import StockFiles
from backpatch.workspace import load_workspace
from tests.tools.toy import BUGGY, FIXED, PROBE, package_files, write_wheel

CALC = "toy/calc.py"


def fresh_runs(result):
    assert result.status == 0, result.out
    return {
        (cell["release"], side)
        for cell in result.json["cells"]
        for side in ("stock", "patched")
        if cell[side] and not cell[side]["cached"]
    }


def test_only_what_a_change_touches_runs_again(toy, backpatch):
    toy.write_patch("double/1.1.patch", {CALC: BUGGY}, {CALC: FIXED})
    toy.edit_series(
        '">=1.0,<=1.1"', '"==1.0"\n[[fix.patch]]\nfile = "double/1.1.patch"\nreleases = "==1.1"'
    )
    assert len(fresh_runs(backpatch("test", "--json"))) == 5
    assert not fresh_runs(backpatch("test", "--json"))
    toy.write_patch("double/1.1.patch", {CALC: BUGGY}, {CALC: FIXED.replace("x * 2", "2 * x")})
    assert fresh_runs(backpatch("test", "--json")) == {("1.1", "patched")}
    assert not list(cache_root().rglob("*+backpatch*"))


def test_probes_helpers_bundles_and_tools_are_part_of_the_key(toy, backpatch, tmp_path):
    def install_tool(version):
        (tmp_path / "tool").write_text(f"#!/bin/sh\necho {version}\n")
        (tmp_path / "tool").chmod(0o755)

    install_tool(1)
    toy.edit_series("[fix.probe]", f'[fix.probe]\ntools = ["{tmp_path}/tool"]')
    assert fresh_runs(backpatch("test", "toy==2.0", "--json"))
    for change in (
        lambda: toy.write_probe(PROBE + "#\n"),
        lambda: toy.write("release_matrix/toy/probes/harness.py", "#\n"),
        lambda: toy.write("patches/toy/helpers/more.py", "#\n"),
        lambda: install_tool(2),
    ):
        change()
        assert fresh_runs(backpatch("test", "toy==2.0", "--json"))
    assert not fresh_runs(backpatch("test", "toy==2.0", "--json"))
    assert fresh_runs(backpatch("test", "toy==2.0", "--json", "--no-cache"))


def test_shards_merge_into_the_whole_matrix_and_none_may_be_missing(toy, backpatch):
    for index in (1, 2):
        shard = backpatch("test", "--shard", f"{index}/2", "--json", "--keep-wheels", "dist")
        toy.write(f"{index}.json", shard.out)
    merged = backpatch("report", "2.json", "1.json", "--json")
    found = [(cell["release"], cell["verdict"]) for cell in merged.json["cells"]]
    assert found == [("1.0", "proved"), ("1.1", "proved"), ("2.0", "upstream")]
    for run in (cell["patched"] for cell in merged.json["cells"][:2]):
        assert digests.of_file(Path("dist", run["file"])) == run["sha256"]

    toy.write("other.json", backpatch("test", "toy>1.0", "--shard", "2/2", "--json").out)
    toy.write("edited.json", Path("1.json").read_text().replace('"fix": "double"', '"fix": "x"'))
    toy.write("empty.json", "")
    toy.write("status.json", backpatch("status", "--json").out)
    for files, words in [
        (["edited.json", "2.json"], "has been changed or damaged"),
        (["empty.json"], "that run did not finish"),
        (["status.json"], "it is other JSON"),
        (["1.json"], "shard 2/2 is missing"),
        (["1.json", "1.json", "2.json"], "shard 1/2 is given twice"),
        (["1.json", "other.json"], "are not shards of one run"),
        ([toy.series_file], "is not the output of"),
    ]:
        result = backpatch("report", *files)
        assert (result.status, words in result.err) == (2, True)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.ids, self.text = set(), set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links |= {value for name, value in attributes if name in ("href", "src")}
        self.ids |= {f"#{value}" for name, value in attributes if name == "id"}

    def handle_data(self, data):
        self.text += data


def test_every_report_gives_the_scope_and_keeps_users_text_as_text(toy, backpatch):
    markup = "</pre><script>alert(1)</script>"
    toy.edit_series("is 7", markup)
    toy.edit_series("[fix.probe]", '[fix.probe]\ndevice = "CPU"\nstood-in = "the <b>abacus</b>"')
    toy.write_probe(PROBE.replace("== 10", f'== 10, "{markup}\\x01"'))
    toy.write_patch("double/1.0.patch", {CALC: BUGGY}, {CALC: f"{FIXED}# {markup}\n"})
    toy.edit_series('upstream = ">=2"', 'upstream = ">=1.1"')

    result = backpatch("test", "--junit", "out/m.xml", "--html", "out/m.html")

    assert result.status == 1
    assert result.out.endswith("1 proved on CPU, 1 upstream, 1 failed\n")
    assert "[1/3] toy 1.0 double: proved on CPU" in result.err
    suites = ElementTree.parse("out/m.xml").getroot()
    assert [case.get("name") for case in suites.iter("testcase")] == ["1.0", "1.1", "2.0"]
    assert (suites.get("tests"), suites.get("failures")) == ("3", "1")
    page = Page(Path("out/m.html"))
    assert not page.tags & {"script", "b"}
    assert page.links == {*page.ids, "#-"}
    assert f"+# {markup}" in page.text
    assert digests.of_file(Path(backpatch("build", "toy==1.0").out.strip())) in page.text
    for text in (" ".join(result.out.split()), "".join(suites.itertext()), page.text):
        assert "Stood in for: the <b>abacus</b>" in text


def test_first_and_last_keeps_both_ends_of_each_patch_and_of_the_controls(toy, backpatch):
    for version in ("1.0.1", "2.1", "2.2"):
        write_wheel(toy.index, version, package_files("1.0" if version < "2" else "2.0"))
    toy.relock()
    cells = backpatch("test", "--first-and-last", "--json").json["cells"]
    assert [cell["release"] for cell in cells] == ["1.0", "1.1", "2.0", "2.2"]


def test_many_fixes_are_listed_by_ranges_of_releases(toy, backpatch):
    for number in range(5):
        toy.add_fix(f"more{number}", {}, {f"toy/more{number}.py": "#\n"})
    lines = [
        " ".join(line.split()) for line in backpatch("test", "2.0", "1.1", "1.0").out.splitlines()
    ]
    assert lines[1:4] == [
        "double 1.0, 1.1 proved",
        "double 2.0 upstream",
        "more0 1.0, 1.1 no probe",
    ]


def test_python_can_run_the_matrix(toy):
    with closing(StockFiles()) as supply:
        report = run_matrix(select_releases(load_workspace(toy.root), ["toy>1.0"]), supply)
    assert report.summary == "1 proved, 1 upstream"
