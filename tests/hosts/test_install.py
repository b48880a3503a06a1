import subprocess
import sys

from playwright.sync_api import expect

from tests.browser.actions import heatmap_text, score, wait_for_charts
from tests.helpers import (
    copy_of_repository,
    environment_with_our_libraries,
    free_port,
    server_process,
)

PACKAGES = ("components", "inference", "token_surprise")


def wheel(source):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-n"], cwd=source, check=True)
    return str(next(source.glob("dist/*.whl")))


def git_url(source):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        subprocess.run(["git", *command], cwd=source, check=True)
    return f"git+{source.as_uri()}"


def install(package, folder):
    """Gives the `bin` of a new environment, which must hold every file of our packages."""
    programs = environment_with_our_libraries(folder / "environment")
    pip = ["-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    source = copy_of_repository(folder / "source")
    expected = files_in(source)
    subprocess.run([programs / "python", *pip, "--no-compile", package(source)], check=True)
    assert files_in(next(folder.glob("environment/lib/*/site-packages"))) == expected
    return programs


def files_in(folder):
    paths = (path for package in PACKAGES for path in (folder / package).rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in paths if path.is_file()}


def test_a_git_url_installs_every_file_and_the_command(tmp_path):
    command = install(git_url, tmp_path) / "token-surprise"
    assert b"serve" in subprocess.check_output([command, "--help"], cwd=tmp_path)


def test_an_installed_wheel_serves_the_page(tmp_path, tiny_folder, visit):
    port = free_port()
    command = [install(wheel, tmp_path) / "token-surprise", "serve", "--port", str(port)]
    command += ["--model", tiny_folder(), "--engine", "batched"]  # nothing to compile
    with server_process(command, port, cwd=tmp_path) as address:
        page = visit(address)
        score(page, "Owls hunt.")
        assert heatmap_text(page) == "Owls hunt."
        wait_for_charts(page)
        expect(page.locator(".single .heatmap .lines")).to_have_css("white-space", "break-spaces")
