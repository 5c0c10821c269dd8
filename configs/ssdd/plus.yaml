_BASE_: ../base_plus.yaml
DATASETS:
  TRAIN: [ssdd_train]
  TEST: [ssdd_test]
OUTPUT_DIR: output/ssdd/plus
