"""Reading tables as people save them.

`grids` turns a file into cells of text, `layout` finds the header and the rows among them, and
`cells` reads text as numbers, dates or labels. `Table` puts the three together.
"""

from snapgp.cli.tables.table import Table

__all__ = ["Table"]
