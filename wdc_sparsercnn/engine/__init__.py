"""The Detectron2 side. Importing it registers the meta-architectures, the backbones and the datasets there."""

from detectron2.utils.file_io import PathManager

from wdc_sparsercnn.engine.catalog import register_builtin_datasets
from wdc_sparsercnn.engine.config import add_wdc_config
from wdc_sparsercnn.engine.config_file import load_config
from wdc_sparsercnn.engine.fcos import BaselineFCOS
from wdc_sparsercnn.engine.meta_arch import WDCSparseRCNN

__all__ = ["BaselineFCOS", "WDCSparseRCNN", "add_wdc_config", "load_config"]

PathManager.set_logging(False)  # iopath's telemetry has no receiver, and prints a traceback
register_builtin_datasets()
