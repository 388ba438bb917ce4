"""status, build, lock, port and audit give one answer, and it is the right one."""

import json
import random
import re

import pytest

from tests.tools.diff.support import write_folder
from tests.tools.planning.fresh import MODULE, member, store
from tests.tools.toy import BACKEND, Toy

TEST = "tests/test_store.py"
AUDITED = {"applies": "missing", "upstream": "upstream"}


def files(sizes, words, test, top=""):
    methods = {name: (sizes[name], words.get(name, "end")) for name in sizes}
    return {**store(top, **methods), TEST: test}


@pytest.mark.parametrize("seed", range(20))
def test_the_commands_agree_with_each_other_and_with_the_truth(fresh, seed):
    """Each fix raises one method's size by one, so two for one method are stacked."""
    rng = random.Random(seed)
    stock = {name: rng.randint(0, 1) for name in ("read", "write", "erase")}
    fresh.publish("1.0", files(stock, {}, "0\n"))
    sizes, targets = dict(stock), rng.choices(list(stock), k=rng.randint(1, 3))
    for number, name in enumerate(targets):
        before = files(sizes, {}, f"{number}\n")
        sizes[name] += 1
        fresh.add(f"fix{number}", before, files(sizes, {}, f"{number + 1}\n"))
    fresh.cover_every_release()

    # 2.0 takes some of each method's fixes, reorders the methods, and may reword one.
    taken = {name: rng.randint(stock[name], sizes[name]) for name in rng.sample(list(stock), 3)}
    words = dict.fromkeys(rng.sample(list(stock), rng.randint(0, 1)), "done")
    top = rng.choice(["", "import os\n\n\n"])
    wheel = fresh.publish("2.0", files(taken, words, rng.choice(["0\n", "1\n", "theirs\n"]), top))
    sdist = fresh.index / "toy-2.0.tar.gz"
    Toy(fresh.root, fresh.index).relock()

    truth = []
    for number, name in enumerate(targets):
        earlier = targets[:number].count(name)
        if name in words:
            truth.append("blocked" if earlier else "conflict")
        else:
            truth.append("upstream" if stock[name] + earlier < taken[name] else "applies")
    assert fresh.status(wheel) == fresh.status(sdist) == truth
    assert fresh.results("lock", "2.0", "--dry-run") == truth
    audited = [AUDITED.get(state, state) for state in truth]
    assert fresh.audit(wheel) == fresh.audit(sdist) == audited
    for state, ported in zip(truth, fresh.results("port", "2.0", "--dry-run")):
        assert ported == state if state in AUDITED else ported != "applies"

    build = fresh.run("build", "2.0")
    assert build.status == ("conflict" in truth)
    assert bool(build.out) == ("applies" in truth and "conflict" not in truth)
    if build.out:
        fixed = {name: sizes[name] for name in taken}
        assert member(build.out.strip(), MODULE) == files(fixed, words, "", top)[MODULE]
        assert set(fresh.audit(build.out.strip())) <= {"patched", "upstream"}


def test_a_fix_that_takes_back_part_of_an_earlier_one_is_not_upstream(fresh):
    stock, first = (
        store(read=(0, "end"), write=(0, "end")),
        store(read=(1, "end"), write=(1, "end")),
    )
    second = store(read=(1, "end"), write=(0, "end"))
    wheel = fresh.publish("1.0", stock)
    fresh.add("both", stock, first)
    fresh.add("not-write", first, second)
    assert fresh.status() == ["applies", "applies"]
    assert fresh.audit(wheel) == ["missing", "missing"]
    assert member(fresh.build("1.0"), MODULE) == second[MODULE]


def test_a_fix_is_found_beneath_a_later_one_that_is_recorded_as_upstream(fresh):
    stages = [store(read=(size, "end")) for size in range(3)]
    fresh.publish("1.0", stages[0])
    fresh.publish("2.0", stages[2])
    fresh.add("first", *stages[:2])
    fresh.add("second", *stages[1:])
    Toy(fresh.root, fresh.index).relock()
    fresh.ok("drop", "second", "2.0", "--upstream")
    assert fresh.status("2.0") == fresh.results("port", "2.0") == ["upstream", "upstream"]


@pytest.mark.parametrize("side", ["tests/test_a.py", "CHANGES", ".github/ci.yml", "toy/tests/a.py"])
@pytest.mark.parametrize("word", ["end", "done"])
def test_a_side_file_blocks_neither_an_exact_port_nor_a_merge(fresh, side, word):
    stock = {**store(read=(0, "end")), side: "old = 1\n"}
    fresh.publish("1.0", stock)
    fresh.publish("0.9", {**store(read=(0, word)), side: "other = 2\n"})
    fresh.add("size", stock, {**store(read=(1, "end")), side: "old = 3\n"})
    assert f"conflicts: {side}" in fresh.ok("port", "0.9", "--no-probes").out
    assert member(fresh.build("0.9"), MODULE) == store(read=(1, word))[MODULE]
    (exported,) = fresh.ok("export", "0.9", "--for", "tag").out.split()
    assert side not in (fresh.root / exported).read_text()


def test_tests_that_a_release_lacks_do_not_block_it_wherever_they_lie(fresh):
    tests = ["toy/store_test.py", "integration_tests/data.py", "unittests/check.c"]
    stock, fixed = store(read=(0, "end")), store(read=(1, "end"))
    fresh.publish("1.0", stock)
    fresh.add("size", stock | dict.fromkeys(tests, "1\n"), fixed | dict.fromkeys(tests, "2\n"))
    assert member(fresh.build("1.0"), MODULE) == fixed[MODULE]


def test_code_in_a_folder_named_test_is_not_a_side_file(fresh):
    client = "toy/test/client.py"
    stock = {**store(read=(0, "end")), client: "a = 1\n"}
    fresh.publish("1.0", stock)
    wheel = fresh.publish("2.0", {**store(read=(1, "end")), client: "a = 1\n"})
    fresh.add("size", stock, {**store(read=(1, "end")), client: "a = 2\n"})
    assert fresh.results("lock", "2.0") == fresh.audit(wheel) == ["no patch"]


def test_the_advice_for_an_editable_install_finds_a_src_folder_that_no_wheel_shows(fresh, tmp_path):
    stock, fixed = store(read=(0, "end")), store(read=(1, "end"))
    fresh.publish("1.0", stock, sdist=False)
    fresh.add("size", stock, fixed)
    source = write_folder(tmp_path / "clone", {f"src/{MODULE}": stock[MODULE].encode()})
    (source / "setup.py").touch()
    origin = json.dumps({"url": source.as_uri()}).encode()
    site = write_folder(tmp_path / "site", {"toy-1.0.dist-info/direct_url.json": origin})
    fresh.ok(*re.search("`backpatch (.*?)`", fresh.run("apply", site).err)[1].split())
    assert (source / "src" / MODULE).read_text() == fixed[MODULE]


@pytest.mark.parametrize("sdist", [True, False])
def test_half_a_fix_is_not_upstream_where_code_in_a_test_folder_moved(fresh, sdist):
    old, new, path = store(read=(0, "end")), store(read=(1, "end")), "toy/test/client.py"
    fresh.publish("1.0", {**old, path: "a = 1\n"}, sdist=sdist)
    fresh.add("size", {**old, path: "a = 1\n"}, {**new, path: "a = 2\n"})
    wheel = fresh.publish("1.1", {**new, "toy/test/_client.py": "a = 1\n"}, sdist=sdist)
    assert fresh.audit(wheel) == fresh.results("lock", "1.1") == ["no patch"]


@pytest.mark.parametrize("path", ["docs/conf.py", "tests/conftest.py", "tox.ini"])
def test_a_patch_of_only_tests_or_documents_does_not_block_the_wheel(fresh, path):
    stock, fixed = store(read=(0, "end")), store(read=(1, "end"))
    fresh.publish("1.0", {**stock, path: "a = 1\n"})
    fresh.add("side", {path: "a = 1\n"}, {path: "a = 2\n"})
    fresh.add("size", stock, fixed)
    wheel = fresh.build("1.0")
    assert member(wheel, MODULE) == fixed[MODULE]
    assert (fresh.audit(wheel), fresh.run("status").status) == (["unaffected", "patched"], 0)


def test_a_patch_of_tests_that_only_the_tag_has_is_no_conflict_and_is_exported_for_it(fresh):
    stock, fixed, path = store(read=(0, "end")), store(read=(1, "end")), "tests/test_a.py"
    fresh.publish("1.0", {**stock, path: "a = 1\n"})
    fresh.add("side", {path: "a = 1\n"}, {path: "a = 2\n"})
    fresh.add("size", stock, fixed)
    fresh.cover_every_release()
    fresh.publish("1.1", stock)
    locked, exported = fresh.results("lock", "1.1"), fresh.ok("export", "1.1", "--for", "tag")
    assert re.findall(r"\d-(\w+)\.patch", exported.out) == ["side", "size"]
    assert locked == fresh.status("1.1") == ["unaffected", "applies"]


@pytest.mark.parametrize("path", ["toy/rules.json", "toy/prompt.md", "toy_rules.py"])
def test_a_source_build_that_drops_a_new_file_is_refused(fresh, path):
    stock, fixed = store(read=(0, "end")), store("import toy_rules\n", read=(1, "end"))
    fresh.publish("1.0", {**stock, "backend.py": BACKEND.replace('"*.*"', '"*.py"')})
    fresh.add("size", stock, {**fixed, path: "1\n"})
    build = fresh.run("build", "1.0", "--from-source")
    assert (build.status, f"leaves {path} out" in build.err) == (1, True)
