#!/usr/bin/env bash
# All that can be checked only on a GPU: the kernels against the reference, their tests, then the benchmark.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scripts/run.sh wdc-sparsercnn doctor --device cuda
scripts/test.sh tests/ops
scripts/run.sh wdc-sparsercnn benchmark --device cuda --rounds 20
