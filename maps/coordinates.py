"""Coordinate systems, and how GNSS fixes land in them."""

import math
from dataclasses import dataclass
from functools import lru_cache

_STEP_DEG = 1e-5
_MGRS_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ"


class Projection:
    def __init__(self, crs: str) -> None:
        """Raises `ValueError` for what a map cannot be in."""
        import pyproj

        try:
            system = pyproj.CRS(crs)
            if not system.is_projected:
                raise ValueError(f"{system.name} is not a projected system, such as UTM")
            self._transformer = pyproj.Transformer.from_crs("EPSG:4326", system, always_xy=True)
        except pyproj.exceptions.ProjError as error:
            raise ValueError(f"{crs[:60]!r} is not a known coordinate system, such as EPSG:32632") from error
        self.name: str = system.name if system.name != "unknown" else crs
        self.unit_m: float = system.axis_info[0].unit_conversion_factor

    def position(self, latitude: float, longitude: float) -> tuple[float, float]:
        """In metres, as maps are. Infinite where the projection does not reach."""
        x, y = self._transformer.transform(longitude, latitude)
        return x * self.unit_m, y * self.unit_m

    def degrees(self, x_m: float, y_m: float) -> tuple[float, float]:
        """Latitude and longitude. Infinite where the projection does not reach."""
        longitude, latitude = self._transformer.transform(x_m / self.unit_m, y_m / self.unit_m, direction="INVERSE")
        return latitude, longitude

    def heading_rad(self, latitude: float, longitude: float, course_deg: float) -> float:
        """A grid's north is not quite true north."""
        (x, y), (north_x, north_y) = self.position(latitude, longitude), self.position(latitude + _STEP_DEG, longitude)
        return math.atan2(north_y - y, north_x - x) - math.radians(course_deg)

    def ground_steps_m(self, x_m: float, y_m: float) -> list[float]:
        """How long on the ground a metre along x is there, and one along y."""
        import pyproj

        here, *steps = (self.degrees(x_m + dx, y_m + dy)[::-1] for dx, dy in ((0, 0), (1, 0), (0, 1)))
        return [pyproj.Geod(ellps="WGS84").inv(*here, *there)[2] for there in steps]


@dataclass(frozen=True)
class Declared:
    """What is said of a cloud's coordinates: their system, and the metres in a unit."""

    crs: str | None = None
    across_m: float | None = None
    up_m: float | None = None

    @property
    def units_m(self) -> tuple[float, float, float]:
        """Heights are in the unit of x and y, unless they have their own."""
        across_m = self.across_m or 1.0
        return across_m, across_m, self.up_m or across_m

    def joined(self, crs: str) -> "Declared":
        """With what only --crs says. Raises `ValueError` where they differ, or if a map cannot be in `crs`."""
        name, option = _projection(crs).name, declared_by(crs)
        if self.crs and not is_same_system(self.crs, crs):
            raise ValueError(f"is in {name_of(self.crs)}, but --crs says {name}; leave --crs out: it converts nothing")
        # A file that names the system may have a unit of its own for x and y.
        units = [(self.up_m, option.up_m)] + ([] if self.crs else [(self.across_m, option.across_m)])
        for ours, theirs in units:
            if ours and theirs and not math.isclose(ours, theirs, rel_tol=1e-3):
                raise ValueError(f"has units of {ours:.4g} m, but --crs has {theirs:.4g} m; name a system in its unit")
        return Declared(self.crs or crs, self.across_m or option.across_m, self.up_m or option.up_m)


def declared_by(crs: str) -> Declared:
    import pyproj

    units_m = [axis.unit_conversion_factor for axis in pyproj.CRS(crs).axis_info]
    return Declared(crs, *units_m[:1], *units_m[2:3])


def name_of(crs: str) -> str:
    try:
        return Projection(crs).name
    except ValueError:
        return crs[:60]


def scale_error(crs: str, x_m: float, y_m: float) -> float:
    """How much longer than on the ground a metre is there, along the worse axis. 0 if that is not known."""
    try:
        projection = _projection(crs)
    except ValueError:
        return 0.0
    errors = [1 / length_m - 1 for length_m in projection.ground_steps_m(x_m, y_m) if 0 < length_m < math.inf]
    return max(errors, key=abs, default=0.0)


_projection = lru_cache(maxsize=4)(Projection)


def is_same_system(one: str, other: str) -> bool:
    import pyproj

    return one == other or pyproj.CRS(one).to_2d().equals(pyproj.CRS(other).to_2d(), ignore_axis_order=True)


def utm_of(latitude: float, longitude: float) -> str:
    return f"EPSG:{(32600 if latitude >= 0 else 32700) + _zone(longitude)}"


def around(latitude: float, longitude: float, scale: float = 1.0) -> str:
    """With x east and y north of that point."""
    return f"+proj=tmerc +datum=WGS84 +lat_0={latitude} +lon_0={longitude} +k={scale}"


def utm_around(latitude: float, longitude: float) -> str:
    """UTM's grid, with its origin moved to that point."""
    return _shifted_utm(
        _zone(longitude), *Projection(_shifted_utm(_zone(longitude), 0, 0)).position(latitude, longitude)
    )


def mgrs_square(name: str) -> str:
    """Such as 54SUE: UTM's grid, from the corner of that 100 km square."""
    zone, (band, column, row) = int(name[:-3]), map(_MGRS_LETTERS.index, name[-3:].upper())
    east_m = 1e5 * (column - 8 * ((zone - 1) % 3) + 1)
    north_m = 1e5 * (row - 5 * (zone % 2 == 0))  # Rows repeat every 2,000 km, and the band tells which it is.
    band_m = (8 * (band - 2) - 76) * 110_900
    return _shifted_utm(zone, east_m, north_m + 2e6 * round((band_m - north_m) / 2e6))


def _zone(longitude: float) -> int:
    return int((longitude + 180) // 6) % 60 + 1


def _shifted_utm(zone: int, east_m: float, north_m: float) -> str:
    return f"{around(0, 6 * zone - 183, 0.9996)} +x_0={500_000 - east_m} +y_0={-north_m}"
