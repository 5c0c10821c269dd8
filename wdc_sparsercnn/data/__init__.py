"""Images and labels, with no PyTorch and no Detectron2."""
