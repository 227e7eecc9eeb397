"""A table's files, cells, columns and order. `exchange` makes datasets of them."""
