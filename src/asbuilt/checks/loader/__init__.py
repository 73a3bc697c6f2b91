"""A model of the system's loader: which files a binary would bring into a process, and what would be missing."""

from asbuilt.checks.loader.layout import lay_out
from asbuilt.checks.loader.loading import Loading, Role, Trial
from asbuilt.checks.loader.process import Loaded, Miss
from asbuilt.checks.loader.site import File, Site
from asbuilt.checks.loader.system import System

__all__ = ["File", "Loaded", "Loading", "Miss", "Role", "Site", "System", "Trial", "lay_out"]
