#!/usr/bin/env bash
# Install the built wheel in a new environment, and use it from an empty folder as the docs say.
set -euo pipefail
python=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
project=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

block() { # The fenced blocks of one language in one page.
    awk -v fence="\`\`\`$1" '/^```/ { inside = ($0 == fence); next } inside' "$project/$2"
}

# The wheel is built from the source distribution, so that both are checked.
"$python" -m build --outdir "$scratch/dist" "$project" >"$scratch/build.log" 2>&1 || { cat "$scratch/build.log"; exit 1; }
"$python" -m venv "$scratch/venv"
export PATH="$scratch/venv/bin:$PATH"
pip install --quiet --no-compile "$scratch"/dist/*.whl

mkdir "$scratch/empty"
cd "$scratch/empty"
pape --help >/dev/null
pape-bench experiment=quick
python - <<'PYTHON'
import pandas as pd

nmae = pd.read_csv("results/quick/summary.csv").groupby("method")["nmae"].mean()
assert nmae["doubly_robust"] < nmae["pape"] < nmae["cbpe"] < nmae["test_set"], nmae
PYTHON

block python docs/add-your-method.md >my_module.py
block sh docs/add-your-method.md | bash -e
grep -q my_module.MyMethod results/quick/summary.csv

block python README.md | python -
test -s monitoring.png
