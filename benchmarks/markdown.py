"""Tables for the generated pages."""

import re

from tabulate import tabulate


def markdown_table(rows: list[list[object]], headers: list[str]) -> str:
    """Without padding, which would triple the page."""
    return re.sub(
        r"( |-)\1+(?=\|)", r"\1", tabulate(rows, headers, "github", disable_numparse=True)
    )


def contents(page: str) -> str:
    """A list of links to the page's main headings."""
    titles = re.findall(r"^## (.*)", page, re.MULTILINE)
    anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
    return "\n".join(
        f"- [{title}](#{anchor})" for title, anchor in zip(titles, anchors, strict=True)
    )
