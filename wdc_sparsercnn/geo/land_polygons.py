"""A user's own land polygons: GeoJSON, Shapefile, GeoPackage or FlatGeobuf."""

import glob
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import shapely
from rasterio import warp
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from shapely.affinity import translate

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.geo.shoreline import Bounds

SUFFIXES = (".geojson", ".json", ".shp", ".zip", ".gpkg", ".fgb")
_COMPANIONS = (".shx", ".prj")
MAX_FILE_BYTES = 256 << 20
_PROJECTED_STEP_M = 2000  # a straight edge on a projected map bends in degrees, so it is cut into steps this long
_ANTIMERIDIAN_STEP_DEG = 270  # an edge longer than this is taken the short way round


class PolygonFile:
    """The `LandMap` of the file at `path`, which ends in one of `SUFFIXES`."""

    margin_m = dock_margin_m = 0.0

    def __init__(self, path: Path) -> None:
        self.name = path.name
        try:
            shapes, crs = _read(path)
            parts = _parts(shapes)
            is_polygon = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
            polygons = _parts([_wrapped(polygon) for polygon in _in_degrees(parts[is_polygon], crs)])
            if not len(polygons):
                raise ValueError("it holds no polygons. Land must be areas: lines and points do not say where it is")
        except (ValueError, CPLE_BaseError, shapely.GEOSException) as error:
            raise InputError(f"cannot read land from {path}: {error}") from None
        self._ignored = int((~is_polygon).sum() + shapely.is_missing(shapes).sum())
        self._tree = shapely.STRtree(polygons)

    def clip(self, bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
        near = self._tree.geometries[self._tree.query(shapely.box(*bounds))]
        # The union makes sure that a border between two polygons is no shore.
        land = shapely.union_all(_valid(shapely.clip_by_rect(near, *bounds)))
        return _parts([land]), np.array([], object)

    def remarks(self, footprint: shapely.Geometry) -> list[str]:
        remarks = (
            [f"Lines, points and unreadable shapes in {self.name} are ignored: {self._ignored} in all."]
            if self._ignored
            else []
        )
        if not self._meets(footprint):
            remarks.append(f"No polygon in {self.name} lies on this scene.")
            if self._meets(shapely.transform(footprint, np.fliplr)):
                remarks.append("One would with longitude and latitude swapped: the file must give longitude first.")
        return remarks

    def _meets(self, area: shapely.Geometry) -> bool:
        return self._tree.query([translate(area, turn) for turn in (-360, 0, 360)], "intersects").size > 0


def _plain_copy(path: Path, stem: Path) -> Path:
    """The file and its companions under a plain name, since pyogrio reads `!` and `;` in a path as a URI's."""
    if path.suffix.lower() != ".zip":
        siblings = path.parent.glob(f"{glob.escape(path.stem)}.*") if path.suffix.lower() == ".shp" else ()
        for file in (path, *(x for x in siblings if x.stem == path.stem and x.suffix.lower() in _COMPANIONS)):
            shutil.copyfile(file, stem.with_suffix(file.suffix.lower()))
        return stem.with_suffix(path.suffix.lower())
    with zipfile.ZipFile(path) as archive:
        members = {Path(info.filename.lower()): info for info in archive.infolist() if "/." not in f"/{info.filename}"}
        mains = [name for name in members if name.suffix in SUFFIXES and name.suffix != ".zip"]
        if len(mains) != 1:
            raise ValueError(f"it must hold one file of shapes, but holds {', '.join(map(str, mains)) or 'none'}")
        for name in members.keys() & {mains[0], *map(mains[0].with_suffix, _COMPANIONS)}:
            _check_size(members[name].file_size)
            stem.with_suffix(name.suffix).write_bytes(archive.read(members[name]))
    return stem.with_suffix(mains[0].suffix)


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB. Cut out your area with `ogr2ogr -clipsrc`")


def _read(path: Path) -> tuple[np.ndarray, CRS]:
    import pyogrio  # here, since it loads a GDAL of its own

    if not path.is_file():
        raise ValueError('there is no such file. Give a file of polygons, or "shoreline"')
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"its name must end in one of {', '.join(SUFFIXES)}")
    _check_size(path.stat().st_size)
    try:
        with tempfile.TemporaryDirectory() as folder:
            copy = _plain_copy(path, Path(folder) / "land")
            layers = [name for name, geometry in pyogrio.list_layers(copy) if geometry]
            if len(layers) != 1:
                raise ValueError(f"it must have one layer of shapes, but has {', '.join(layers) or 'none'}")
            description, _, shapes, _ = pyogrio.raw.read(copy, layer=layers[0], columns=[], force_2d=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error).split(";")[0]
        raise ValueError(
            f"it is not whole, valid GeoJSON (UTF-8), Shapefile, GeoPackage or FlatGeobuf: {cause}"
        ) from None
    if description["crs"] is None:
        raise ValueError("it names no coordinate system. A Shapefile needs its .prj file beside it")
    return shapely.from_wkb(shapes, on_invalid="fix"), CRS.from_user_input(description["crs"])


def _parts(shapes: np.ndarray | list[shapely.Geometry]) -> np.ndarray:
    """The single shapes, however deeply they are collected."""
    parts = shapely.get_parts(np.array(shapes, object))
    if (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        return _parts(parts)
    return parts[~shapely.is_empty(parts)]


def _valid(shapes: np.ndarray | shapely.Geometry) -> np.ndarray:
    return shapely.make_valid(shapes, method="structure", keep_collapsed=False)


def _in_degrees(polygons: np.ndarray, crs: CRS) -> np.ndarray:
    points = shapely.get_coordinates(polygons)
    if not (np.abs(points) < 1e9).all():
        raise ValueError("a coordinate is not a number, or is far off any map")
    if crs.is_projected:
        polygons = shapely.segmentize(polygons, _PROJECTED_STEP_M / crs.linear_units_factor[1])
    elif (outside := (np.abs(points) > (360.001, 90.001)).any(1)).any():
        x, y = points[outside][0]
        cure = "Longitude comes first" if abs(x) <= 90 and abs(y) <= 360 else "Save it in WGS 84, or with its own CRS"
        raise ValueError(f"({x:.10g}, {y:.10g}) is not a longitude and a latitude. {cure}")
    if len(points) and crs.to_epsg() not in (4326, 4979):
        return shapely.transform(polygons, lambda xy: np.transpose(warp.transform(crs, "EPSG:4326", *xy.T)))
    return polygons


def _wrapped(polygon: shapely.Polygon) -> shapely.Geometry:
    """A valid shape within 180 degrees east and west, whether or not the polygon was cut at the antimeridian."""
    west, _, east, _ = polygon.bounds
    if west >= -180 and east <= 180 and east - west <= _ANTIMERIDIAN_STEP_DEG:
        return _valid(polygon)
    shell, *holes = (_wrapped_ring(shapely.get_coordinates(ring)) for ring in shapely.get_rings(polygon))
    return shapely.difference(shell, shapely.union_all(holes)) if holes else shell


def _wrapped_ring(points: np.ndarray) -> shapely.Geometry:
    steps = np.abs(np.diff(points[:, 0]))
    # Steps of a whole turn alone are the edges of a shape that spans the world.
    if ((steps > _ANTIMERIDIAN_STEP_DEG) & (steps < 360)).any():
        points[:, 0] = np.unwrap(points[:, 0], _ANTIMERIDIAN_STEP_DEG, period=360)
    if abs(points[-1, 0] - points[0, 0]) > 180:  # it goes round a pole
        pole = np.copysign(90, points[:, 1].mean())
        points = np.vstack([points, (points[-1, 0], pole), (points[0, 0], pole)])
    area = _valid(shapely.Polygon(points))
    turns = [shapely.clip_by_rect(translate(area, turn), -180, -90, 180, 90) for turn in (-360, 0, 360)]
    return shapely.union_all(_valid(np.array(turns)))
