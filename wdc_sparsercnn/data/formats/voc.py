"""Reading Pascal VOC label files."""

from pathlib import Path
from xml.etree import ElementTree

from wdc_sparsercnn.data.formats.labels import (
    Faults,
    ImageAndLabelFile,
    as_integer,
    as_number,
    faults_in,
    ids_from_names,
    make_box,
    make_record,
    read_bytes,
)
from wdc_sparsercnn.data.records import LabelledImages
from wdc_sparsercnn.imagery.images import image_size


def read_voc(pairs: list[ImageAndLabelFile], faults: Faults = None) -> LabelledImages:
    """Class names are in lower case, in order of appearance. Difficult objects count like any other."""
    labels: dict[str, int] = {}
    records = []
    for (image, label_file), image_id in zip(pairs, ids_from_names([p.image for p in pairs]), strict=True):
        size = (0, 0)
        objects: list[ElementTree.Element] = []
        if label_file:
            with faults_in(label_file, faults):
                size, objects = _read_annotation(label_file)
        boxes = []
        for number, element in enumerate(objects, 1):
            with faults_in(f"{label_file}: object {number}", faults):
                name, corners = _name_and_corners(element)
                boxes.append(make_box(corners, labels.setdefault(name, len(labels))))
        with faults_in(None, faults):
            records.append(make_record(image, image_id, size if min(size) > 0 else image_size(image), boxes))
    return LabelledImages(records, list(labels), list(labels.values()))


def _read_annotation(path: Path) -> tuple[tuple[int, int], list[ElementTree.Element]]:
    try:
        root = ElementTree.fromstring(read_bytes(path).lstrip())
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"it is not valid XML ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError(f"it is not a VOC file: its root is <{root.tag}>, not <annotation>")
    width, height = (
        as_integer(root.findtext(f"size/{tag}", "").strip() or 0, f"<{tag}>") for tag in ("width", "height")
    )
    return (width, height), list(root.iter("object"))


def _name_and_corners(element: ElementTree.Element) -> tuple[str, list[float]]:
    name, box = element.findtext("name", "").strip().lower(), element.find("bndbox")
    if not name or box is None:
        raise ValueError("it needs a <name> and a <bndbox>")
    return name, [as_number(box.findtext(tag), f"<{tag}>") for tag in ("xmin", "ymin", "xmax", "ymax")]
