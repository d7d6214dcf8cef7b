"""From the bytes of a file to tables, whose columns have no roles yet."""
