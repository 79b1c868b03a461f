"""
Runs clang-tidy on the project's C files, or on those under the given paths. A file that is compiled
once for each MPI is checked once, and generated files are not checked.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD_DIR = Path("build").resolve()
DATABASE_DIR = BUILD_DIR / "tidy"
# The commands are GCC's, and its warnings are the build's business.
COMPILER_FLAGS = ["-w", "-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"]


def write_database(roots: list[Path]) -> list[Path]:
    """Keeps the first command for each file, and returns the files."""
    entries = {}
    for entry in json.loads((BUILD_DIR / "compile_commands.json").read_text()):
        file = Path(entry["directory"], entry["file"]).resolve()
        is_wanted = any(file.is_relative_to(root.resolve()) for root in roots)
        is_source = file.suffix == ".c" and not file.is_relative_to(BUILD_DIR)
        if is_wanted and is_source and file not in entries:
            entries[file] = entry
    DATABASE_DIR.mkdir(exist_ok=True)
    (DATABASE_DIR / "compile_commands.json").write_text(json.dumps(list(entries.values())))
    return list(entries)


def is_clean(program: str, file: Path) -> bool:
    extra = [f"--extra-arg={flag}" for flag in COMPILER_FLAGS]
    command = [program, "--quiet", "-p", str(DATABASE_DIR), *extra, str(file)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="clang-tidy")
    parser.add_argument("paths", nargs="*", type=Path, default=[Path(".")])
    arguments = parser.parse_args()
    files = write_database(arguments.paths)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda file: is_clean(arguments.program, file), files))
    print(f"clang-tidy: {sum(verdicts)} of {len(files)} files are clean")
    return 0 if files and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
