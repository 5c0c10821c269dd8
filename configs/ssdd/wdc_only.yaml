_BASE_: paper.yaml
MODEL:
  PEMA:
    ENABLED: False
OUTPUT_DIR: output/ssdd/wdc_only
