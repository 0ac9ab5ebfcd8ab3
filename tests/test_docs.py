"""Every example in the docs runs, and every link leads somewhere."""

import contextlib
import re
import shlex
import shutil
import tomllib

import pytest

from conftest import EXAMPLES, ROOT
from mcsweep import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), ROOT / "results/published/README.md"]
BLOCK = re.compile(r"^```(python|toml|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_examples_run(page, tmp_path, capsys):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    namespace = {"__name__": "__main__"}
    with contextlib.chdir(tmp_path):
        for language, text in BLOCK.findall(page.read_text("utf-8")):
            if name := re.match(r"# file: (\S+)", text):
                (tmp_path / name[1]).write_text(text, "utf-8")
            elif language == "python":
                exec(compile(text, page.name, "exec"), namespace)
            elif language == "sh":
                for line in re.findall(r"^mcsweep (.*)", text, re.MULTILINE):
                    assert cli.main(shlex.split(line, comments=True)) == 0, capsys.readouterr().err
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_shows_the_example_study():
    (_, (_, shown)) = BLOCK.findall(PAGES[0].read_text("utf-8"))
    assert tomllib.loads(shown) == tomllib.loads((EXAMPLES / "genotype.toml").read_text("utf-8"))


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in PAGES[0].read_text("utf-8")] == []
