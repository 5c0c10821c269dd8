_BASE_: ../base_fast.yaml
DATASETS:
  TRAIN: [ssdd_train]
  TEST: [ssdd_test]
OUTPUT_DIR: output/ssdd/fast
