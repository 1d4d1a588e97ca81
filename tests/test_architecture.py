"""The import rule of docs/development/architecture.md, checked on the Rust source."""

import re
from pathlib import Path

import pytest

SOURCE_DIRECTORY = Path(__file__).parent.parent / "src"
MODULES = sorted(path.name for path in SOURCE_DIRECTORY.iterdir() if path.is_dir())
FOUNDATION_MODULES = {"types", "config", "system"}
# Lowest layer first. Each may import every module but the later ones in this list.
WIRING_MODULES = ["pipeline", "eval", "sim", "ground", "daemon", "cli"]
EXTRA_IMPORTS = {
    "report": {"inspect"},
    "detect": {"runtime", "imaging"},
    "link": {"mav"},
    "store": {"report"},
    "formats": {"report"},
}
PURE_MODULES = ["inspect", "report", "vehicle"]
SIDE_EFFECT_PATTERN = re.compile(
    r"\b(fs|io|net|env|process|thread|tokio|system|fastrand)::"
    r"|\b(async|await|Instant|SystemTime|File|new_v4|e?println!)\b"
    r"|::now\b"
)


def read_production_code(module):
    """Returns each file's text without comments and unit tests."""
    code_by_path = {}
    for path in (SOURCE_DIRECTORY / module).rglob("*.rs"):
        relative_path = path.relative_to(SOURCE_DIRECTORY)
        if any(part.removesuffix(".rs").endswith("tests") for part in relative_path.parts):
            continue
        code = path.read_text().split("#[cfg(test)]\nmod tests {")[0]
        code_by_path[str(relative_path)] = re.sub(r"(?m)^\s*//.*", "", code)
    assert code_by_path
    return code_by_path


def find_imported_modules(code):
    imported = set(re.findall(r"\b(?:crate|super::super)::(\w+)", code))
    for group in re.findall(r"\bcrate::\{([^;]*);", code):
        imported |= set(re.findall(r"\w+", group))
    return imported & set(MODULES)


def get_allowed_imports(module):
    if module in WIRING_MODULES:
        return set(MODULES) - set(WIRING_MODULES[WIRING_MODULES.index(module) + 1 :])
    if module in FOUNDATION_MODULES:
        return {module, "system"} if module == "config" else {module}
    return {module} | FOUNDATION_MODULES | EXTRA_IMPORTS.get(module, set())


@pytest.mark.parametrize("module", MODULES)
def test_module_imports_only_allowed_modules(module):
    allowed = get_allowed_imports(module)
    for path, code in read_production_code(module).items():
        assert find_imported_modules(code) - allowed == set(), path


@pytest.mark.parametrize("module", PURE_MODULES)
def test_module_has_no_io_async_or_clock(module):
    for path, code in read_production_code(module).items():
        assert [match[0] for match in SIDE_EFFECT_PATTERN.finditer(code)] == [], path


def test_patterns_match_known_violations():
    assert find_imported_modules("use crate::{link, store::Store};\ncrate::daemon::run()") == {
        "link",
        "store",
        "daemon",
    }
    for code in ["std::fs::read(path)", "Timestamp::now()", "async fn run()", "let start: Instant"]:
        assert SIDE_EFFECT_PATTERN.search(code), code
