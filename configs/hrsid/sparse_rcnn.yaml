_BASE_: paper.yaml
MODEL:
  WDC:
    ENABLED: False
  FPN:
    DEFORMABLE: False
  PEMA:
    ENABLED: False
OUTPUT_DIR: output/hrsid/sparse_rcnn
