"""Copies the manual into the folder that the site is built from.

The pages are written to be read in the checkout, so they link to sources and examples. The site has
no checkout, so each such file becomes a page of its own, under files/.
"""

import os
import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = ROOT / "build" / "docs" / "pages"
COPIED = (".md", ".svg", ".jpg", ".png")
# Code comes first, so that what looks like a link inside it is passed over.
LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\((?P<path>[^)#:\s]+)(?P<anchor>#[^)]*)?\)", re.DOTALL)
LANGUAGES = {".h": "cpp", ".cc": "cpp", ".py": "python", ".yaml": "yaml", ".cmake": "cmake"}
MODULES = ("headrace", "headrace.torch", "headrace.ray", "headrace.math")


def write(page: Path, text: str) -> None:
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(text)


def page_for(source: Path) -> Path:
    name = source.relative_to(ROOT)
    page = PAGES / "files" / f"{name}.md"
    if source.is_dir():
        files = [file for file in sorted(source.iterdir()) if file.is_file()]
        body = "\n".join(f"- [{it.name}]({source.name}/{page_for(it).name})" for it in files)
    else:
        body = f"````{LANGUAGES.get(source.suffix, 'text')}\n{source.read_text()}````"
    write(page, f"---\nsearch: {{exclude: true}}\n---\n# {name}\n\n{body}\n")
    return page


def copy_page(source: Path) -> None:
    page = PAGES / source.relative_to(ROOT)

    def for_the_site(link: re.Match[str]) -> str:
        if link["path"] is None or link["path"].endswith(COPIED):
            return link[0]  # The builder checks it, with its anchor.
        target = (source.parent / link["path"]).resolve()
        if not target.exists():
            sys.exit(f"{source.relative_to(ROOT)}: the link to {link['path']} leads nowhere")
        return f"]({os.path.relpath(page_for(target), page.parent)})"

    write(page, LINK.sub(for_the_site, source.read_text()))


def main() -> None:
    shutil.rmtree(PAGES.parent, ignore_errors=True)
    shutil.copytree(ROOT / "docs" / "images", PAGES / "docs" / "images")
    settings = Path(shutil.copy(Path(__file__).with_name("mkdocs.yml"), PAGES.parent)).read_text()
    for source in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        if f": {source.relative_to(ROOT)}\n" not in settings:
            sys.exit(f"tools/site/mkdocs.yml: its navigation lacks {source.relative_to(ROOT)}")
        copy_page(source)
    introduction = (
        "# Python API\n\n[Python](python.md) explains these. `fn` and `ops` hold the "
        "[operators](operators.md), and `headrace.dali` follows [DALI's API](dali.md).\n"
    )
    write(PAGES / "docs/python-api.md", introduction + "".join(f"\n::: {it}\n" for it in MODULES))


if __name__ == "__main__":
    main()
