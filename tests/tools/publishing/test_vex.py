from urllib.parse import quote

from tests.tools.toy import BUGGY


def products(result):
    return [
        (each["vulnerability"]["name"], each["products"][0]["@id"])
        for each in result.json["statements"]
    ]


def purl_of(built):
    return f"pkg:pypi/toy@{quote(built.out.split('-')[1])}"


def test_each_advisory_is_fixed_under_the_built_wheels_url(toy, backpatch, monkeypatch):
    assert backpatch("vex").status == 2
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    toy.edit_series('affects = "<2"', 'affects = "<2"\nadvisories = ["CVE-2024-0001"]')

    result = backpatch("vex", "--author", "Us")

    built = [backpatch("build", f"toy=={version}") for version in ("1.0", "1.1")]
    assert products(result) == [("CVE-2024-0001", purl_of(each)) for each in built]
    assert {each["status"] for each in result.json["statements"]} == {"fixed"}
    assert (result.json["author"], result.json["timestamp"]) == ("Us", "1970-01-02T00:00:00Z")
    assert "double  patched  CVE-2024-0001" in backpatch("audit", built[0].out.strip()).out


def test_a_wheel_that_skips_part_of_an_advisorys_fix_does_not_close_it(toy, backpatch):
    both = 'advisories = ["CVE-2024-0001", "CVE-2024-0002"]'
    toy.edit_series('affects = "<2"', f'affects = "<2"\n{both}')
    stuck = {"toy/calc.py": BUGGY.replace("x / 2", "x / 3")}
    toy.add_fix("stuck", stuck, {"toy/calc.py": ""}, 'advisories = ["CVE-2024-0002"]')
    assert backpatch("build", "toy==1.0").status == 1

    built = backpatch("build", "toy==1.0", "--skip", "stuck")

    assert "stuck: skipped" in built.err
    assert "subset" in built.out
    for words in ([built.out.strip()], ["toy==1.0", "--skip", "stuck"]):
        assert products(backpatch("vex", *words)) == [("CVE-2024-0001", purl_of(built))]


def test_a_fix_that_the_wheel_has_no_need_of_does_not_hold_an_advisory_open(toy, backpatch):
    advisory = 'advisories = ["CVE-2024-0001"]'
    toy.edit_series('affects = "<2"', f'affects = "<2"\n{advisory}')
    toy.add_fix("test", {"tests/test_a.py": "a\n"}, {"tests/test_a.py": "b\n"}, advisory)
    built = backpatch("build", "toy==1.0")
    for target in (built.out.strip(), "toy==1.0"):
        assert products(backpatch("vex", target)) == [("CVE-2024-0001", purl_of(built))]
