"""Run the manual's own pages that quote their results, and redraw their pictures."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
PAGES = "README.md", "docs/tutorial.md", "docs/imbalanced-learn.md", "docs/glm.md"


def main():
    with TemporaryDirectory() as folder:
        for page in PAGES:
            print(f"\n{page}\n", flush=True)
            text = (ROOT / page).read_text("utf-8")
            code = "".join(re.findall(r"^```python\n(.*?)^```", text, re.S | re.M))
            subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
        example = [sys.executable, ROOT / "examples/reliability.py", "reliability.png"]
        subprocess.run(example, cwd=folder, check=True)
        for picture in Path(folder).glob("*.png"):
            shutil.copy(picture, ROOT / "docs" / "img")
