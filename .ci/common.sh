# What the jobs in this folder share. Each builds an environment in a temporary folder, and runs a
# subset of the tests there. Arguments to a job go to pytest, in place of that subset.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH
export PIP_ROOT_USER_ACTION=ignore

root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
env=$scratch/env
python=$env/bin/python
chosen=("$@")
test_tools=(frozendict hatchling hypothesis ipywidgets nbclient pandas pytest)
echo "== $(basename "$0")"

from_debian() {  # a command, then the packages that bring it
  if ! command -v "$1" >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}"
  fi
}

from_conda_forge() {
  micromamba create -q -y -p "$env" -c conda-forge "$@"
}

from_pip() {  # only wheels, as for a student who has no compiler
  "$python" -m pip install -q --no-compile --only-binary=:all: "$@"
}

build_wheel() {
  python3 -m pip wheel -q --no-deps -w "$scratch" .
  wheel=$(echo "$scratch"/glassgrad-*.whl)
}

demo_outside_the_checkout() {
  (cd "$scratch" && "$python" -m nn.demo report.html 2>errors) || { cat "$scratch/errors"; false; }
  grep -q "<svg" "$scratch/report.html"
}

run_tests() {  # on the checkout, ahead of any other `autograd`
  if ((${#chosen[@]})); then set -- "${chosen[@]}"; fi
  PYTHONPATH=$root:$root/distribution "$python" -m pytest -q -p no:cacheprovider "$@"
}
