_BASE_: ../base_fast.yaml
DATASETS:
  TRAIN: [hrsid_train]
  TEST: [hrsid_test]
OUTPUT_DIR: output/hrsid/fast
