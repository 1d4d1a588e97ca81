"""Prints Markdown tables."""


def print_header(title: str, *columns: str) -> None:
    print()
    print_row(title, *columns)
    print("|---" * (1 + len(columns)) + "|")


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
