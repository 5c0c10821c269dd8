_BASE_: ../base_plus.yaml
DATASETS:
  TRAIN: [hrsid_train]
  TEST: [hrsid_test]
OUTPUT_DIR: output/hrsid/plus
