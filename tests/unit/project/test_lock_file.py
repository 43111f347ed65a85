"""The locked dependencies install from PyPI without a compiler."""

import sys
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from packaging import tags
from packaging.utils import parse_wheel_filename

LOCK = tomllib.loads((Path(__file__).parents[3] / "uv.lock").read_text())
PACKAGES = [package for package in LOCK["package"] if package["name"] != "tellwhy"]


def list_linux_platforms(architecture):
    """Return the platform tags that glibc 2.28 accepts."""
    versions = ["1", "2010", "2014", *(f"_2_{minor}" for minor in range(17, 29))]
    return [f"manylinux{version}_{architecture}" for version in versions]


PLATFORMS = {
    "linux-x86_64": list_linux_platforms("x86_64"),
    "linux-arm64": list_linux_platforms("aarch64"),
    "macos-arm64": list(tags.mac_platforms((14, 0), "arm64")),
}


def get_wheel_tags(package):
    filenames = (unquote(wheel["url"]).rpartition("/")[2] for wheel in package.get("wheels", []))
    return {tag for filename in filenames for tag in parse_wheel_filename(filename)[3]}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_locked_package_has_a_wheel(platform):
    version = sys.version_info[:2]
    interpreter = f"cp{version[0]}{version[1]}"
    supported = {
        *tags.cpython_tags(version, [interpreter], PLATFORMS[platform]),
        *tags.compatible_tags(version, interpreter, PLATFORMS[platform]),
    }
    unsupported = [
        package["name"] for package in PACKAGES if not get_wheel_tags(package) & supported
    ]
    assert unsupported == []


def test_the_lock_names_no_mirror():
    assert {package["source"]["registry"] for package in PACKAGES} == {"https://pypi.org/simple"}
    hosts = {urlsplit(wheel["url"]).netloc for package in PACKAGES for wheel in package["wheels"]}
    assert hosts == {"files.pythonhosted.org"}
