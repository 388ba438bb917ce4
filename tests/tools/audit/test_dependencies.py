"""A fix that raises a requirement is not in an environment until that requirement is met."""

import venv

import pytest

from tests.tools.planning.conftest import fresh  # noqa: F401
from tests.tools.planning.fresh import unpack


@pytest.mark.parametrize("how", ["wheel", "apply"])
@pytest.mark.parametrize(
    ("marker", "installed", "state"),
    [
        ("", "1.0", "partial"),
        ("", None, "partial"),
        ("", "2.1rc1", "patched"),
        ('; python_version < "3"', "1.0", "patched"),
        ('; extra == "fast"', None, "patched"),
        ('; extra == "fast"', "1.0", "partial"),
    ],
)
def test_the_installed_dependency_decides(fresh, tmp_path, how, marker, installed, state):  # noqa: F811
    path, old = "requirements.txt", f"Left.Pad>=1{'' if 'extra' in marker else marker}\n"
    stock = fresh.publish("1.0", {path: old}, requires=[f"Left.Pad>=1{marker}", "other"])
    fresh.add("pin", {path: old}, {path: old.replace(">=1", ">=2")})
    venv.create(tmp_path / "env", symlinks=True)
    (site,), python = tmp_path.glob("env/lib/*/site-packages"), tmp_path / "env/bin/python"
    unpack(fresh.build("1.0") if how == "wheel" else stock, site)
    fresh.ok("apply", site)
    if installed:
        (site / f"left_pad-{installed}.dist-info").mkdir()

    result = fresh.run("audit", "--python", python, "--json")

    (fix,) = result.json["audits"][0]["fixes"]
    assert (fix["state"], result.status) == (state, int(state == "partial"))
    if state == "partial":
        assert fix["mend"] == f"{python} -m pip install 'Left.Pad>=2'"
    # A folder need not hold the dependencies.
    assert fresh.audit(site) == [state if installed else "patched"]


@pytest.mark.parametrize(
    ("other", "state"), [("a==1.0", "partial"), ("a==2.0", "patched"), ("b==1.0", "patched")]
)
def test_the_pinned_dependency_decides(fresh, other, state):  # noqa: F811
    fresh.publish("1.0", {"requirements.txt": "a>=1\n"}, requires=["a>=1"])
    fresh.add("pin", {"requirements.txt": "a>=1\n"}, {"requirements.txt": "a>=2\n"})
    (fresh.root / "r.txt").write_text(f"{fresh.build('1.0')}\n{other}\n")
    (fix,) = fresh.run("audit", "r.txt", "--json").json["audits"][0]["fixes"]
    assert fix["state"] == state
    assert fix["mend"] == ("lock r.txt again with a>=2" if state == "partial" else None)
