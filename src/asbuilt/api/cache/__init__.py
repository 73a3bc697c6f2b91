"""Results kept between runs, for as long as the files that they came from stay as they are."""

from asbuilt.api.cache.footprint import Footprint
from asbuilt.api.cache.store import Cache, cache_folder

__all__ = ["Cache", "Footprint", "cache_folder"]
