"""MkDocs hooks that make the README the home page, and bring in the files that pages link to."""

import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[1]
OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)\)")


def home_page():
    """Return the README with its links as they would be written in docs/."""
    text = re.sub(r"\]\((?!http)", "](../", (ROOT / "README.md").read_text())
    return text.replace("](../docs/", "](")


def page_for(name):
    return f"source/{name.lstrip('.')}.md"


def listing(path):
    files = sorted(p for p in [path, *path.rglob("*")] if p.is_file() and p.suffix != ".pyc")
    return "\n".join(
        f"# {file.relative_to(ROOT)}\n\n````\n{file.read_text()}\n````\n" for file in files
    )


def on_files(files, config):
    files.append(File.generated(config, "index.md", content=home_page()))
    linked = {
        name
        for file in files.documentation_pages()
        for name in OUTSIDE.findall(file.content_string)
    }
    for name in filter(lambda name: (ROOT / name).exists(), linked):
        files.append(
            File.generated(
                config,
                page_for(name),
                content=listing(ROOT / name),
                inclusion=InclusionLevel.NOT_IN_NAV,
            )
        )
    return files


def on_page_markdown(markdown, page, **_):
    is_listing = page.file.src_uri.startswith("source/")
    return markdown if is_listing else OUTSIDE.sub(lambda link: f"]({page_for(link[1])})", markdown)
