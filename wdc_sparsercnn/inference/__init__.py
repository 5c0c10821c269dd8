"""Finding ships with a trained model, with no Detectron2."""
