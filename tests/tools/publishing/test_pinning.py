"""`pin` and `audit` on lock files, and what pip and uv then install."""

import codecs
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from backpatch._util import digests
from backpatch.lockfiles.requirements import read_requirements
from tests.tools.toy import FIXED, package_files, write_wheel

OTHER = "# toy==0.1 was here\nother==2 \\\n    --hash=sha256:" + "a" * 64 + "\n"
UV = [sys.executable, "-m", "uv", "--offline", "--no-cache", "--no-config", "--quiet"]


@pytest.fixture
def wheel(toy, backpatch):
    return Path(backpatch("build", "toy==1.0").out.strip())


def version_of(wheel):
    return wheel.name.split("-")[1]


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def stock_pin(toy):
    hashes = (f" \\\n    --hash=sha256:{digests.of_file(p)}" for p in toy.index.glob("toy-1.0*"))
    return f"toy==1.0{''.join(hashes)}\n    # via app\n"


def answers(result):
    return result.status, [fix["state"] for each in result.json["audits"] for fix in each["fixes"]]


def test_pip_and_uv_install_the_patched_wheel_by_its_hash(toy, wheel, backpatch):
    file = Path("requirements.txt")
    file.write_text(f"--no-binary :all:\n--only-binary toy\n{stock_pin(toy)}")
    stock = backpatch("audit", file)
    assert stock.status == 1
    assert "backpatch build toy==1.0 && backpatch pin requirements.txt" in stock.out

    assert backpatch("pin", file).status == 0

    assert answers(backpatch("audit", file, "--json")) == (0, ["patched"])
    options = ["--require-hashes", "-f", "dist", "-f", toy.index, "-r", file, "--target"]
    run(sys.executable, "-m", "pip", "install", *options, "by-pip")
    run(*UV, "pip", "install", "--python", sys.executable, *options, "by-uv")
    assert [Path(each, "toy/calc.py").read_text() for each in ("by-pip", "by-uv")] == [FIXED] * 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Toy[x] == 1.0 ; os_name == 'posix'  # a", "Toy[x] == {v} ; os_name == 'posix'  # a"),
        ("toy===1.0 --hash=sha256:ab --hash sha512:cd", "toy==={v} --hash=sha256:{h}"),
        (
            "toy==1.0.0 \\\n\t--hash=sha256:ab \\\n\t--hash=sha256:cd",
            "toy=={v} \\\n\t--hash=sha256:{h}",
        ),
        ("toy==1.0+backpatch.1.h0 --hash=sha256:ab", "toy=={v} --hash=sha256:{h}"),
        ("toy @ https://example.org/toy-1.0.tar.gz ; os_name != 'x'", "toy=={v} ; os_name != 'x'"),
        ("./wheels/toy-1.0-py3-none-any.whl", "toy=={v}"),
    ],
)
@pytest.mark.parametrize(
    ("mark", "encoding", "ending"),
    [(b"", "utf-8", "\n"), (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n")],
)
def test_only_the_pin_and_its_hashes_change(wheel, backpatch, old, new, mark, encoding, ending):
    def saved(line):
        text = f"--index-url https://example.org/é\n{OTHER}{line}\n\n-e .\nlast"
        return mark + text.replace("\n", ending).encode(encoding)

    Path("base.txt").write_bytes(saved(old))
    Path("requirements.txt").write_text("-r base.txt\n")

    assert backpatch("pin", "requirements.txt").status == 0

    expected = new.format(v=version_of(wheel), h=digests.of_file(wheel))
    assert Path("base.txt").read_bytes() == saved(expected)
    assert backpatch("pin", "requirements.txt", "--json").json["changed"] == []


def test_each_platforms_wheel_adds_its_hash(toy, backpatch):
    (toy.index / "toy-1.0-py3-none-any.whl").unlink()
    for platform in ("linux_x86_64", "linux_aarch64"):
        write_wheel(toy.index, "1.0", package_files("1.0"), f"py3-none-{platform}")
    toy.relock()
    for platform in ("linux_x86_64", "linux_aarch64"):
        backpatch("build", "toy==1.0", "--platform", platform)
    Path("r.txt").write_text(stock_pin(toy))

    backpatch("pin", "r.txt")

    hashes = sorted(map(digests.of_file, Path("dist").iterdir()))
    assert [word[14:] for word in Path("r.txt").read_text().split() if "hash" in word] == hashes
    assert len(hashes) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("toy>=1", "r.txt:1 does not pin toy to one release"),
        ("toy==1.1", "Run `backpatch build toy==1.1` first"),
        ("toy==1.0+cu129", "pins toy 1.0+cu129"),
        ("other==1", "pins none of the patched releases"),
        ("toy=1.0", "r.txt:1: 'toy=1.0' is no requirement"),
        ("-r absent.txt", "r.txt:1 includes absent.txt"),
        ("toy==1.0\n--no-binary a,Toy", "r.txt:2: --no-binary forbids wheels of toy"),
    ],
)
def test_what_cannot_be_pinned_is_named(wheel, backpatch, line, message):
    Path("r.txt").write_text(line)
    result = backpatch("pin", "r.txt")
    assert (result.status, Path("r.txt").read_text()) == (2, line)
    assert message in result.err


@pytest.mark.parametrize(
    ("options", "is_forbidden"),
    [
        ("--no-binary=:all:", True),
        ("--pre --no-binary 'toy'", True),
        ("--only-binary toy\n--no-binary :all:", True),
        ("--only-binary :all:\n--no-binary toy", True),
        ("--no-binary toy\n--only-binary :none:", True),
        ("--no-binary other", False),
        ("--no-binary :all:\n--only-binary toy", False),
        ("--no-binary toy\n--no-binary :none:", False),
        ("other==1 --no-binary toy", False),
    ],
)
def test_no_binary_is_read_as_pip_reads_it(tmp_path, options, is_forbidden):
    (tmp_path / "options.txt").write_text(options)
    (tmp_path / "r.txt").write_text("toy==1.0\n-r options.txt")
    assert bool(read_requirements(tmp_path / "r.txt")[0].no_binary) is is_forbidden


def test_a_patched_pin_is_judged_by_its_wheel(toy, backpatch):
    toy.add_fix("extra", {}, {"toy/new.py": "x = 1\n"})
    file = Path("requirements.txt")
    file.write_text(stock_pin(toy))

    def audited():
        return answers(backpatch("audit", file, "--json"))

    backpatch("build", "toy==1.0", "--skip", "extra")
    backpatch("pin", file)
    assert audited() == (1, ["patched", "missing"])

    backpatch("build", "toy==1.0")
    backpatch("pin", file)
    shutil.rmtree("dist")
    assert audited() == (0, ["patched", "patched"])

    toy.edit_series("revision = 3", "revision = 4")
    assert audited() == (1, ["unknown", "unknown"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("toy==2.0", (0, ["upstream"])),
        ("toy>=1", (1, ["unknown"])),
        ("toy==${VERSION}", (1, ["unknown"])),
        ("other[x]==1.${MINOR}\ntoy==2.0", (0, ["upstream"])),
        ("toy\ntoy==2.0", (0, ["upstream"])),
        ("toy==0.5", (1, ["no patch"])),
        ("toy==2.0\n-e git+https://example.org/toy#egg=toy", (1, ["upstream", "unknown"])),
        ("toy==2.0; os_name == 'nt'\ntoy==1.1; os_name != 'nt'", (1, ["upstream", "missing"])),
    ],
)
def test_a_stock_pin_is_judged_by_its_version(toy, backpatch, text, expected):
    Path("r.txt").write_text(text)
    assert answers(backpatch("audit", "r.txt", "--json")) == expected


def test_the_steps_for_uv_lock_work_and_its_pylock_is_rewritten(toy, wheel, backpatch, monkeypatch):
    monkeypatch.delenv("UV_NO_CONFIG")
    project = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\n'
    Path("pyproject.toml").write_text(f'{project}dependencies = ["toy==1.0"]\n')
    sources = ["--python", sys.executable, "--no-index", "-f", toy.index]
    uv = [word for word in UV if word != "--no-config"]
    run(*uv, "lock", *sources)
    run(*uv, "export", "--frozen", "--no-emit-project", "-o", "pylock.toml")
    for lock in ("uv.lock", "pylock.toml"):
        assert answers(backpatch("audit", lock, "--json")) == (1, ["missing"])

    steps = backpatch("pin", "uv.lock", "--json")
    assert (steps.status, steps.json["commands"]) == (1, ["uv lock"])
    with open("pyproject.toml", "a") as file:
        file.write(steps.json["settings"])
    run(*uv, "lock", *sources[:3])
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    assert backpatch("pin", "pylock.toml").status == 0

    for lock in ("uv.lock", "pylock.toml"):
        assert answers(backpatch("audit", lock, "--json")) == (0, ["patched"])
        assert backpatch("pin", lock).status == 0
    run(*UV, "pip", "install", "--python", sys.executable, "-r", "pylock.toml", "--target", "out")
    assert Path("out/toy/calc.py").read_text() == FIXED


def test_poetry_is_told_what_to_run(wheel, backpatch):
    package = '[[package]]\nname = "toy"\nversion = "1.0"\nfiles = []\n'
    Path("poetry.lock").write_text(f'{package}[metadata]\npython-versions = "*"\n')

    assert answers(backpatch("audit", "poetry.lock", "--json")) == (1, ["missing"])
    result = backpatch("pin", "poetry.lock")
    assert result.status == 1
    assert result.out.endswith(f'toy = {{ path = "{wheel}" }}\n# Then run:\npoetry lock\n')


def test_a_local_build_is_not_put_in_the_place_of_the_plain_release(toy, backpatch):
    backpatch("build", write_wheel(toy.index, "1.0+cpu"))
    Path("r.txt").write_text("toy==1.0")
    assert "If you install the 1.0+cpu build, pin that" in backpatch("pin", "r.txt").err


@pytest.mark.parametrize(
    ("loose", "states"),
    [
        ('toy<2; python_version < "3.10"', (1, ["upstream", "unknown"])),
        ("toy; python_version>='3.10'", (0, ["upstream"])),
        ("toy", (0, ["upstream"])),
    ],
)
def test_a_pin_for_one_environment_does_not_settle_another(toy, backpatch, loose, states):
    toy.write("r.txt", f'toy==2.0; python_version >= "3.10"\n{loose}\n')
    assert answers(backpatch("audit", "r.txt", "--json")) == states


def test_a_folder_of_older_builds_does_not_take_a_pin_back(toy, backpatch, wheel):
    toy.edit_series("revision = 3", "revision = 4")
    newer = Path(backpatch("build", "toy==1.0", "-o", "newer").out.strip())
    toy.write("r.txt", f"toy=={version_of(newer)}\n")
    assert "name that wheel" in backpatch("pin", "r.txt").err
    assert Path("r.txt").read_text() == f"toy=={version_of(newer)}\n"
    assert backpatch("pin", "r.txt", wheel).status == 0
    assert Path("r.txt").read_text() == f"toy=={version_of(wheel)}\n"
