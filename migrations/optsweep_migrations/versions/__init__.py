"""One file for each change of the schema. None imports application code."""
