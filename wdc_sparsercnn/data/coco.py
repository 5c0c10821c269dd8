"""The public import path of `read_coco`."""

from wdc_sparsercnn.data.formats.coco import read_coco

__all__ = ["read_coco"]
