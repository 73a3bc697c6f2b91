"""Wheels, conda packages, archives and installed files behind one interface, and what their files mean."""

from asbuilt.package.contents import Contents
from asbuilt.package.metadata import Dependency, Metadata
from asbuilt.package.model import Form, Package
from asbuilt.package.opening import open_package
from asbuilt.package.workers import Progress, Workers

__all__ = ["Contents", "Dependency", "Form", "Metadata", "Package", "Progress", "Workers", "open_package"]
