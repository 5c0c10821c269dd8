#!/usr/bin/env python
"""Train or evaluate a model: the same as `wdc-sparsercnn train`."""

import sys

from wdc_sparsercnn.cli import run_verb

if __name__ == "__main__":
    sys.exit(run_verb("train", sys.argv[1:]))
