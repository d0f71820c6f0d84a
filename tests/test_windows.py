"""What can be checked of Windows from its source alone."""

import ast
import re
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "vaultos"
STARTS_A_CHILD = re.compile(r"subprocess\.(run|Popen|call|check_\w+)$|subprocess_(exec|shell)$")


def test_no_child_opens_a_console_window():
    without_flags = set()
    for file in PACKAGE.rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        assert "DETACHED_PROCESS" not in source  # such a child's own children open windows
        for node in ast.walk(ast.parse(source if "subprocess" in source else "")):
            is_start = isinstance(node, ast.Call) and STARTS_A_CHILD.search(ast.unparse(node.func))
            if is_start and "creationflags" not in [each.arg for each in node.keywords]:
                without_flags.add(file.relative_to(PACKAGE).as_posix())
    assert not without_flags, "Pass creationflags=vaultos.child.NO_WINDOW."
