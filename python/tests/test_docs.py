"""Each page's `python` blocks run as one script, and assert what they show."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/python-coming-from.md",
        "docs/python-gradients.md",
        "docs/python-jit.md",
        "docs/python-kernels.md",
    ],
)
def test_page_runs(page, tmp_path):
    script = "\n".join(re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE))
    assert "assert " in script
    (tmp_path / "page.py").write_text(script, "utf-8")
    runpy.run_path(str(tmp_path / "page.py"))
