_BASE_: ../base.yaml
DATASETS:
  TRAIN: [hrsid_train]
  TEST: [hrsid_test]
OUTPUT_DIR: output/hrsid/paper
