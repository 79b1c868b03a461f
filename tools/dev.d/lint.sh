# shellcheck shell=bash
# The linters. They see tests as well as the product, except mypy.

# The project's files that match the patterns, new ones included, each ended by a NUL.
project_files() {
  local file
  git ls-files -z --cached --others --exclude-standard -- "$@" | while read -r -d '' file; do
    if [[ -f $file ]]; then
      printf '%s\0' "$file"
    fi
  done
}

# Those with a suffix are checked as part of the script that reads them in.
shell_scripts() {
  project_files | xargs -0 awk 'FNR == 1 && /^#!.*[\/ ](ba)?sh$/ { print FILENAME } { nextfile }'
  project_files '*.bash' | tr '\0' '\n'
}

clang_tool() {
  command -v "$1-14" || echo "$1"
}

check_c_format() {
  project_files '*.c' '*.h' '*.cc' | xargs -0 "$(clang_tool clang-format)" --dry-run --Werror
}

check_python_style() {
  project_files '*.py' | xargs -0 "$python" -m flake8
}

check_python_types() {
  project_files '*.py' ':!tests/' | xargs -0 "$python" -m mypy --strict --cache-dir build/mypy
}

check_shell() {
  shell_scripts | xargs -d '\n' shellcheck --external-sources --check-sourced
}

check_layout() {
  project_files | xargs -0 "$python" tools/dev.d/layout.py
}

run_linters() {
  count_one layout check_layout
  count_one "sabotages apply" "$python" tests/sabotage.py --check
  count_one clang-format check_c_format
  count_one flake8 check_python_style
  count_one mypy check_python_types
  count_one shellcheck check_shell
  count_one clang-tidy "$python" tools/dev.d/tidy.py --program "$(clang_tool clang-tidy)"
}
