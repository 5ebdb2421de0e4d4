import ast
from pathlib import Path

import pytest

import gpumon

PACKAGE = Path(gpumon.__file__).parent
FILES = [*PACKAGE.glob("agent/**/*.py"), *PACKAGE.glob("model/**/*.py")]
FILES += [PACKAGE / "atomic_files.py", PACKAGE / "children.py"]


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(PACKAGE)))
def test_what_travels_to_other_machines_is_old_python(file):
    tree = ast.parse(file.read_text(), feature_version=(3, 7 if "probe" in file.parts else 9))
    if "probe" in file.parts:  # Nothing evaluates the probe's annotations.
        assert "from __future__ import annotations" in ast.unparse(tree) or len(tree.body) == 1
        return
    for node in ast.walk(tree):
        for annotation in filter(None, [getattr(node, n, None) for n in ("annotation", "returns")]):
            assert not any(isinstance(part, ast.BitOr) for part in ast.walk(annotation))
