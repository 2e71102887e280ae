"""The wheel stands alone, gets on with other packages, and does what its page says."""

import itertools
import re
from pathlib import Path

import flotilla as fl
import nbclient
import nbformat
import pytest
from views import REPOSITORY, command, output_of, python, views

PAGE = REPOSITORY / "docs" / "python.md"

# These are the parts of a system that the manylinux standard promises.
SYSTEM = r"(ld-linux|linux-vdso|lib(c|m|dl|rt|pthread|mvec|resolv|gcc_s|stdc\+\+|z|expat)\.so)"


def test_every_library_is_the_wheels_own_or_part_of_every_system():
    package = Path(fl.__file__).parent
    files = [package / "bin" / "flotilla", *package.rglob("*.so")]
    assert len(files) == 3
    lines = [line for file in files for line in output_of("ldd", file).splitlines()]
    assert [
        line for line in lines if "flotilla.libs" not in line and not re.search(SYSTEM, line)
    ] == []
    assert any((package / "licences").glob("libgrpc*"))
    assert command("--version") == f"flotilla {fl.__version__}\n"


def test_files_need_no_package_but_numpy():
    views().to_parquet("views.parquet")
    script = """
import sys
sys.modules["pyarrow"] = sys.modules["pandas"] = sys.modules["sklearn"] = None
import flotilla as fl
model = fl.train("views.parquet", label="clicked", model="lr", epochs=1, server_num=1)
print(model.predict("views.parquet").shape)
"""
    assert python(script) == "(600,)\n"


@pytest.mark.parametrize("order", [*itertools.permutations(["flotilla", "pyarrow", "grpc"])])
def test_it_imports_in_any_order(order):
    views().to_parquet("views.parquet")
    uses = {
        "flotilla": "flotilla.train('views.parquet', label='clicked', model='dnn', epochs=1)",
        "pyarrow": "import pyarrow.parquet; pyarrow.parquet.read_table('views.parquet')",
        "grpc": "grpc.insecure_channel('unix:unused').close()",
    }
    script = "".join(f"import {name}; {uses[name]}\n" for name in order) + "\n".join(uses.values())
    assert python(script + "\nprint('done')") == "done\n"


def test_a_notebook_shows_progress_and_the_report():
    views().to_parquet("views.parquet")
    cell = "import flotilla as fl\nfl.train('views.parquet', label='clicked', model='lr')"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    nbclient.NotebookClient(notebook, timeout=120).execute()
    bar, report = (out.data["text/html"] for out in notebook.cells[0].outputs if "data" in out)
    assert bar == '<progress value="1.000"></progress> Done'
    assert report.startswith("<iframe") and "&lt;svg" in report


def test_the_code_of_the_manuals_page_runs():
    blocks = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    printed = python("\n".join(blocks) + "\nprint(model.evaluate(test)['auc'])")
    assert float(printed.splitlines()[-1]) > 0.7


def test_the_pages_excerpts_are_lines_of_the_example_in_its_order():
    blocks = re.findall(r"^```py\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    example = map(str.strip, (REPOSITORY / "examples" / "two_towers.py").read_text().splitlines())
    assert len(blocks) == 4
    assert [line for line in "".join(blocks).splitlines() if line.strip() not in example] == []
