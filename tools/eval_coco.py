#!/usr/bin/env python
"""Score COCO results against ground truth: the same as `wdc-sparsercnn eval`."""

import sys

from wdc_sparsercnn.cli import run_verb

if __name__ == "__main__":
    sys.exit(run_verb("eval", sys.argv[1:]))
