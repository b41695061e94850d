"""Brings GNSS fixes into the map."""

import math

from edgepose.runtime.service.config import Gnss, under_key

_STEP_DEG = 1e-5


class Projection:
    def __init__(self, gnss: Gnss) -> None:
        import pyproj

        with under_key("gnss.crs"):
            try:
                latitude, longitude = gnss.origin or (0, 0)
                crs = pyproj.CRS(gnss.crs or f"+proj=tmerc +datum=WGS84 +lat_0={latitude} +lon_0={longitude}")
                if not crs.is_projected:
                    raise ValueError(f"{crs.name} is not a projected system, such as UTM")
                self._transformer = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)
            except pyproj.exceptions.ProjError as error:
                raise ValueError(f"{gnss.crs!r} is not a known coordinate system, such as EPSG:32632") from error
        self._unit_m = crs.axis_info[0].unit_conversion_factor

    def position(self, latitude: float, longitude: float) -> tuple[float, float]:
        """In metres, as maps are. Infinite where the projection does not reach."""
        x, y = self._transformer.transform(longitude, latitude)
        return x * self._unit_m, y * self._unit_m

    def heading_rad(self, latitude: float, longitude: float, course_deg: float) -> float:
        """A grid's north is not quite true north."""
        (x, y), (north_x, north_y) = self.position(latitude, longitude), self.position(latitude + _STEP_DEG, longitude)
        return math.atan2(north_y - y, north_x - x) - math.radians(course_deg)
