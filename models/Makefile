.PHONY: test format

test:
	uv sync --locked
	uv run ruff check
	uv run ruff format --check
	uv run mypy
	uv run pytest -q

format:
	uv run ruff check --fix
	uv run ruff format
