"""Virtual environments that stand in for hosts, without a second copy of every large library."""

import subprocess
import sys
import venv
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


class Environment:
    """It holds only what was asked for, and what that needs.

    A package that we have in a fitting version is linked. pip checks those, and installs the rest.
    """

    def __init__(self, folder):
        venv.create(folder / "own", symlinks=True)
        self.python = folder / "own/bin/python"
        (self._own,) = folder.glob("own/lib/*/site-packages")
        self._links = folder / "links"  # outside the environment, so that pip removes none of ours
        self._links.mkdir()
        (self._own / "links.pth").write_text(str(self._links))

    def install(self, *requirements):
        for requirement in map(Requirement, requirements):
            self._link(requirement)
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", *requirements], check=True)

    def packages(self):
        """The version of each. What pip installed comes before a link."""
        found = metadata.distributions(path=[str(self._links), str(self._own)])
        return {canonicalize_name(each.name): each.version for each in found}

    def _link(self, requirement):
        if canonicalize_name(requirement.name) in self.packages():
            return
        ours = next(iter(metadata.distributions(name=requirement.name)), None)
        if ours is None or ours.version not in requirement.specifier:
            return
        for name in {file.parts[0] for file in ours.files} - {"..", "__pycache__"}:
            if not (self._links / name).exists():
                (self._links / name).symlink_to(ours.locate_file(name))
        for needed in map(Requirement, ours.requires or []):
            if not needed.marker or needed.marker.evaluate({"extra": ""}):
                self._link(needed)
