import re


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", page.prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the repository."""
    text = re.sub(r"`[^`]+`", "", page.prose)
    found = [link.partition("#") for link in re.findall(r"\]\(([^)]*)\)", text) if "://" not in link]
    return [((page.path.parent / name if name else page.path).resolve(), anchor) for name, _, anchor in found]


def test_every_link_leads_to_a_file_and_a_heading(page, pages):
    headings = {other.path.resolve(): anchors(other) for other in pages.values()}
    assert [(path, to) for path, to in links(page) if not path.is_file() or (to and to not in headings[path])] == []


def test_every_page_can_be_reached_from_the_readme(pages):
    by_path = {page.path.resolve(): page for page in pages.values()}
    reached = [pages["README.md"]]
    for page in reached:
        reached += {by_path[path] for path, _ in links(page) if path in by_path} - set(reached)
    assert [name for name, page in pages.items() if name.startswith("docs/") and page not in reached] == []
