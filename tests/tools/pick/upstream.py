"""A repository of the toy project, with tests, that grows as a test commits to it."""

import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

from tests.tools.clones import Clone
from tests.tools.toy import BUGGY, FIXED, write_sdist, write_wheel

TESTS = "from toy import calc\n\n\ndef test_half():\n    assert calc.half(4) == 2\n"
TEST_DOUBLE = "\n\ndef test_double():\n    assert calc.double(5) == 10\n"
FIX = {"toy/calc.py": FIXED, "tests/test_calc.py": TESTS + TEST_DOUBLE}


@dataclass(frozen=True)
class Upstream:
    clone: Clone
    index: Path

    @classmethod
    def create(cls, folder):
        (folder / "upstream").mkdir()
        upstream = cls(Clone(folder / "upstream"), folder / "index")
        upstream.clone.git("init", "--template=", "-b", "main")
        files = {"toy/__init__.py": "__version__ = '1.0'\n", "toy/calc.py": BUGGY}
        upstream.commit("Start", {**files, "tests/test_calc.py": TESTS, "CHANGES.md": "1.0\n"})
        upstream.release("1.0")
        return upstream

    def commit(self, subject, files):
        self.clone.commit(subject, files)
        return self.clone.git("rev-parse", "HEAD")

    def release(self, version, requires=()):
        self.clone.git("tag", f"v{version}")
        (package,) = self.clone.root.glob("**/toy")
        files = {f"toy/{path.name}": path.read_text() for path in package.glob("*.py")}
        write_wheel(self.index, version, files, requires=requires)
        files.update({path.name: path.read_text() for path in self.clone.root.glob("*.toml")})
        write_sdist(self.index, version, files)

    def move_to_src(self):
        (self.clone.root / "src").mkdir()
        self.clone.git("mv", "toy", "src/toy")
        self.commit("Move to src", {})

    def pick(self, *words, pin="toy==1.0"):
        """The command's arguments. The tests run in this Python, which saves making a new one."""
        return ["pick", pin, *words, "--clone", self.clone.root, "--python", sys.executable]


def built_file(path):
    """The text of that file in the one wheel of dist/."""
    (wheel,) = Path("dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(path))
        return archive.read(name).decode()
