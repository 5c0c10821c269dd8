_BASE_: ../base_fast.yaml
DATASETS:
  TRAIN: [hrsid_train]
  TEST: [hrsid_test]
INPUT: # HRSID's ships are smaller than SSDD's. Unmeasured.
  SCALE_TEST: 1.0
  MOSAIC:
    SCALES: [0.7, 1.4]
OUTPUT_DIR: output/hrsid/fast
