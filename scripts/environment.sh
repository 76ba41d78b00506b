# Sourced by the other scripts. `environment EXTRAS` makes .venv hold this checkout with those extras, and enters it.
# PYTHON chooses the interpreter, and TOSAJIT_VENV another folder.

root=$(CDPATH= cd -- "$(dirname -- "$0")/.." && pwd)
venv=${TOSAJIT_VENV:-$root/.venv}

find_python() {
    for python in ${PYTHON:-python3 python3.13 python3.12 python3.11 python}; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            return
        fi
    done
    echo "error: expected Python 3.11 or newer, found none: set PYTHON to its path" >&2
    exit 1
}

environment() {
    if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        find_python
        "$python" -m venv "$venv"
    fi
    stamp="$venv/installed-$1"
    wanted="$root $(cksum <"$root/pyproject.toml")"
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing tosajit${1:+[$1]} in $venv. This happens once, and takes a minute or two." >&2
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root${1:+[$1]}"
        echo "$wanted" >"$stamp"
    fi
    PATH="$venv/bin:$PATH"
}
