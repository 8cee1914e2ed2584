"""Every link of the manual, and every page that the source names, leads somewhere."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def files():
    listing = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, text=True)
    if listing.returncode:
        pytest.skip("this is not a git checkout")
    return [ROOT / name for name in listing.stdout.split("\0") if name]


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def exists(file, anchor):
    if not anchor or not file.exists():
        return file.exists()
    headings = re.findall(r"^#+ (.*)", prose_of(file), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages(files):
    links = [
        (page, path, anchor)
        for page in files
        if page.suffix == ".md"
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose_of(page))
    ]
    assert len(links) > 100
    assert [link for link in links if not exists(link[0].parent / link[1] if link[1] else link[0], link[2])] == []


def test_pages_that_messages_and_comments_name(files):
    mentions = [
        (file, path, anchor)
        for file in files
        if file.suffix in (".cc", ".h", ".cuh", ".py", ".proto", ".sh", ".js", ".toml", ".yaml")
        for path, anchor in re.findall(r"\b(docs/[\w-]+\.md)(?:#([\w-]+))?", file.read_text(errors="replace"))
    ]
    assert len(mentions) > 10
    assert [mention for mention in mentions if not exists(ROOT / mention[1], mention[2])] == []
