"""A Sphinx extension that enters the reference's names and arguments in the search and in the index.

The reference is plain Markdown, so that it reads well in the repository too. So the names are taken from its
headings, and the arguments from the first column of its tables.
"""

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_id

KINDS = {"Argument": "argument", "Attribute": "attribute", "Key": "key"}  # by a table's first heading


def _enter(app: Sphinx, page: nodes.document, place: nodes.Element, kind: str, name: str, entry: str) -> None:
    """Make `place` the target of a search for `name`, and of an `entry` in the index."""
    if not place["ids"]:
        place["ids"].append(make_id(app.env, page, "", name))
        page.ids[place["ids"][0]] = place
    anchor = place["ids"][0]
    page += addnodes.index(entries=[("single", entry, anchor, "", None)])
    app.env.domains.standard_domain.note_object(kind, name, anchor)


def _enter_rows(app: Sphinx, page: nodes.document, table: nodes.table, owner: str) -> None:
    header, *rows = table.findall(nodes.row)
    if kind := KINDS.get(header[0].astext()):
        for row in rows:
            name = row[0].astext().split()[0].strip("*,")
            # The search puts a name first if the query is what follows its last dot.
            full_name = f"{owner}.{name}" if app.env.docname.startswith("api/") else f"{owner}: {name}"
            _enter(app, page, row[0], kind, full_name, f"{name}; {kind} of {owner}")


def enter_reference(app: Sphinx, page: nodes.document) -> None:
    if not app.env.docname.startswith(("api/", "commands", "config")):
        return
    for section in list(page.findall(nodes.section)):
        title = section[0].astext()
        if isinstance(section[0][0], nodes.literal):
            _enter(app, page, section, "name", title, title)
        for table in (child for child in section.children if isinstance(child, nodes.table)):
            _enter_rows(app, page, table, title)
    # Sphinx has collected this page's entries before it tells us of the page.
    app.env.domains.index_domain.process_doc(app.env, app.env.docname, page)


def setup(app: Sphinx) -> None:
    for kind in ("name", *KINDS.values()):
        app.add_object_type(kind, kind, objname=kind)
    app.connect("doctree-read", enter_reference)
