import sys

from wdc_sparsercnn.cli import main

if __name__ == "__main__":
    sys.exit(main())
