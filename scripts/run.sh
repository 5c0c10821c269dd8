#!/usr/bin/env bash
# Run a command inside the project's environment, which is built on first use.
#   WDC_ENVS      the folder that holds the environments (default: .envs in the checkout)
#   WDC_ENV_FILE  the file to build from (default: by whether there is an NVIDIA GPU)
set -euo pipefail

if [ $# -eq 0 ]; then
  echo "usage: scripts/run.sh COMMAND...   for example: scripts/run.sh wdc-sparsercnn doctor" >&2
  exit 2
fi

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if [ -n "${WDC_ENV_FILE:-}" ]; then
  spec=$WDC_ENV_FILE
elif nvidia-smi -L 2>/dev/null | grep '^GPU' >/dev/null; then
  spec=$root/environment-cuda.yml
else
  spec=$root/environment.yml
fi
# One environment for each file, since machines with and without a GPU may share a checkout.
prefix=${WDC_ENVS:-$root/.envs}/$(basename "$spec" .yml)
[[ $prefix == /* ]] || prefix=$PWD/$prefix

# The stamp is written last, so that an interrupted build is started again.
stamp=$prefix/built-from.yml
if ! cmp -s "$spec" "$stamp"; then
  manager=$(command -v micromamba || command -v mamba || command -v conda || echo "${MAMBA_EXE:-${CONDA_EXE:-}}")
  if [ -z "$manager" ]; then
    echo "error: none of micromamba, mamba or conda is on PATH. Install one: https://mamba.readthedocs.io" >&2
    exit 1
  fi
  if [ -e "$prefix" ] && [ ! -e "$prefix.owned" ]; then
    echo "error: $prefix exists and this script did not make it. Set WDC_ENVS to a new folder." >&2
    exit 1
  fi
  echo "Building the environment in $prefix from $spec" >&2
  mkdir -p "$(dirname "$prefix")"
  touch "$prefix.owned"
  rm -rf "$prefix"
  # The first variable keeps conda from mixing in its own channel, whose builds do not fit these.
  CONDA_DEFAULT_CHANNELS=conda-forge CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$manager" env create --quiet --prefix "$prefix" --file "$spec" >&2
  # --no-deps: Detectron2's metadata asks for a formatter version that no longer resolves.
  "$prefix/bin/python" -m pip install --quiet --root-user-action=ignore --no-deps --no-build-isolation --editable "$root" >&2
  cp "$spec" "$stamp"
fi

export CONDA_PREFIX=$prefix PATH=$prefix/bin:$PATH PYTHONNOUSERSITE=1
export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH}
set +eu
for hook in "$prefix"/etc/conda/activate.d/*.sh; do
  [ -f "$hook" ] && . "$hook"
done
exec "$@"
