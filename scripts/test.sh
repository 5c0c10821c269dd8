#!/usr/bin/env bash
# Run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
exec scripts/run.sh python -m pytest "$@"
