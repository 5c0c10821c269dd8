_BASE_: paper.yaml
MODEL:
  WDC:
    ENABLED: False
  FPN:
    DEFORMABLE: False
OUTPUT_DIR: output/hrsid/pema_only
