_BASE_: ../base.yaml
DATASETS:
  TRAIN: [ssdd_train]
  TEST: [ssdd_test]
OUTPUT_DIR: output/ssdd/paper
