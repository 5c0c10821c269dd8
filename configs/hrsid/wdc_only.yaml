_BASE_: paper.yaml
MODEL:
  PEMA:
    ENABLED: False
OUTPUT_DIR: output/hrsid/wdc_only
