"""Coordinate systems, and how GNSS fixes land in them."""

import math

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

    def heading_rad(self, latitude: float, longitude: float, course_deg: float) -> float:
        """A grid's north is not quite true north."""
        (x, y), (north_x, north_y) = self.position(latitude, longitude), self.position(latitude + _STEP_DEG, longitude)
        return math.atan2(north_y - y, north_x - x) - math.radians(course_deg)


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
