"""Runs a script, alone or as a job, so that it and its children import Flotilla as `paddle`."""

import os
import sys
from pathlib import Path

USAGE = """\
Usage: python -m flotilla.paddle [LAUNCH_OPTION...] SCRIPT [ARGUMENT...]

Without options, it takes the place of python. With those of fleetrun or of `flotilla launch`, such
as --server_num 1 --worker_num 2, it runs the script as a job's servers and trainers."""

OPTIONS_WITHOUT_A_VALUE = ("--rejoin",)


def count_launch_arguments(arguments: list[str]) -> int:
    count = 0
    while count < len(arguments) and arguments[count].startswith("--"):
        stands_alone = "=" in arguments[count] or arguments[count] in OPTIONS_WITHOUT_A_VALUE
        count += 1 if stands_alone else 2
    return count


def prepend_to(variable: str, folder: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    count = count_launch_arguments(arguments)
    launch_options, script = arguments[:count], arguments[count:]
    if not script:
        print(USAGE, file=sys.stderr)
        sys.exit(2)

    package = Path(__file__).parent
    prepend_to("PYTHONPATH", package / "_alias")
    # A pipe command's `python` must be one that has Flotilla.
    prepend_to("PATH", Path(sys.executable).parent)
    own_flags = sys.orig_argv[1 : len(sys.orig_argv) - len(arguments)]
    python = [sys.executable, *(own_flags[:-2] if own_flags[-2:-1] == ["-m"] else [])]
    if launch_options:
        launch = ["-c", "import _flotilla_command as c; c.main()", "launch", *launch_options]
        os.execv(sys.executable, [sys.executable, *launch, "--", *python, "-u", *script])
    os.execv(sys.executable, [*python, *script])


if __name__ == "__main__":
    main()
