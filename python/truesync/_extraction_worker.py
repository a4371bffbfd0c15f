"""Builds the command that starts an extraction worker: an interpreter that loads only the native module."""

import os
import sys

from truesync import _native

# `run_worker` requires that the environment is cleared before the module is loaded.
WORKER_SCRIPT = """
import posix, sys
sys.path = [path for path in sys.path if path]
from importlib.machinery import ExtensionFileLoader, ModuleSpec
for name in posix.environ:
    posix.unsetenv(name)
loader = ExtensionFileLoader("_native", sys.argv[1])
module = loader.create_module(ModuleSpec(loader.name, loader, origin=loader.path))
loader.exec_module(module)
module.run_worker()
"""


def find_interpreter() -> str | None:
    """Returns the path of an interpreter, preferably outside any virtual environment."""
    candidates = [os.path.join(sys.base_exec_prefix, "bin", f"python3.{sys.version_info.minor}{sys.abiflags}")]
    # In a frozen or embedding application, `sys.executable` may be empty, or the application, which must not run again.
    if sys.executable and os.path.basename(sys.executable).startswith("python") and not getattr(sys, "frozen", False):
        candidates.append(sys.executable)
    return next((os.path.abspath(path) for path in candidates if os.access(path, os.X_OK)), None)


def can_preload(interpreter: str, module_path: str) -> bool:
    """Whether `LD_PRELOAD` can load the module into `interpreter`, which must not be a wrapper script."""
    if sys.platform != "linux" or any(character in module_path for character in " :$"):
        return False
    try:
        return os.path.samefile(interpreter, "/proc/self/exe")
    except OSError:
        return False


def register_worker_command() -> None:
    """Without an interpreter, registers nothing: each file that needs a worker then fails with that cause."""
    interpreter = find_interpreter()
    if interpreter is None:
        return
    module_path = os.path.abspath(_native.__file__)
    options, environment = ["-I", "-S"], {}
    if os.environ.get("PYTHONHOME") and not sys.flags.ignore_environment:
        # `-I` would ignore PYTHONHOME, which the interpreter may need to find its standard library.
        options = ["-s", "-S"]
        environment = {"PYTHONHOME": f"{sys.base_prefix}:{sys.base_exec_prefix}", "PYTHONSAFEPATH": "1"}
    if can_preload(interpreter, module_path):
        # The module's constructor then starts the worker before the interpreter initializes, which is faster.
        environment["LD_PRELOAD"] = module_path
    _native.set_worker_command(interpreter, [*options, "-c", WORKER_SCRIPT, module_path], environment)
