"""A package, so that its modules can share their names with those of other folders."""
