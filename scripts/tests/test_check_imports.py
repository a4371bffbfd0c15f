import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent / "check-imports"
LIBRARY = "mod a; mod b; mod c; pub use a::A; pub use b::{B as Renamed, B}; pub use c::*;"


def check_imports(root, directory, files):
    for name, text in files.items():
        path = root / directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    result = subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)
    assert result.stderr == ""
    return result


def check_crate(root, code_of_b, library=LIBRARY):
    """Checks a crate in which c.rs imports a.rs, and a.rs imports b.rs."""
    files = {
        "lib.rs": library,
        "a.rs": "use crate::Renamed; pub struct A(Renamed);",
        "b.rs": f"pub struct B; {code_of_b}",
        "c.rs": "use super::A; pub struct C(A);",
    }
    return check_imports(root, "crates/example/src", files)


@pytest.mark.parametrize(
    "code",
    [
        "use crate::A;",
        "use super::{a::{self, A as Other}};",
        "fn f() { crate::A::new(); }",
        "use crate::a; fn f(_: a::A) {}",
        "use crate::*; fn f(_: A) {}",
        "pub use crate::A; fn f(_: A) {}",
        "mod tests { use super::super::A; }",
        "fn f<'x>(_: &'x str) { let _ = '\"'; crate::A::new(); let _ = '\"'; }",
    ],
)
def test_rust_cycle_of_two_files_fails(tmp_path, code):
    result = check_crate(tmp_path, code)
    assert result.returncode == 1
    assert "src/b.rs imports A from crates/example/src/a.rs" in result.stdout


def test_rust_cycle_of_three_files_fails(tmp_path):
    result = check_crate(tmp_path, "use crate::C;")
    assert (result.returncode, result.stdout.count(" imports ")) == (1, 3)


def test_item_defined_in_the_crate_root_is_an_import_of_that_file(tmp_path):
    result = check_crate(tmp_path, "use crate::Root;", LIBRARY + "struct Root(b::B);")
    assert result.returncode == 1
    assert "src/b.rs imports Root from crates/example/src/lib.rs" in result.stdout


@pytest.mark.parametrize(
    "code",
    [
        "// crate::A",
        'const TEXT: &str = r#"" crate::A"#;',
        "pub use crate::A;",
        "use other_crate::A; fn f(_: A) {}",
        "mod tests { use super::*; fn f(_: B) {} }",
    ],
)
def test_rust_code_without_a_cycle_passes(tmp_path, code):
    assert check_crate(tmp_path, code).returncode == 0


@pytest.mark.parametrize(
    ("code", "expected_status"),
    [("", 0), ("from truesync import A", 1), ("from .a import A", 1), ("def f():\n    import truesync.a", 1)],
)
def test_python_imports_are_followed_through_reexports(tmp_path, code, expected_status):
    files = {
        "__init__.py": "from truesync.a import A\nfrom truesync.b import B",
        "a.py": "from truesync import B\nclass A(B): ...",
        "b.py": f"class B: ...\n{code}",
    }
    assert check_imports(tmp_path, "python/truesync", files).returncode == expected_status
