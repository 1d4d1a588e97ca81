"""One function for each command; its docstring is the command's help."""
