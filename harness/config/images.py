"""The `images` settings of a study."""

from pydantic import Field

from harness.inputs.settings import OwnOptions


class ImageSettings(OwnOptions):
    """Which images `prepare` renders. The counts are the most for one patient."""

    thumbnails: int = Field(default=1, ge=0, le=100)
    """Slides shown whole."""
    tiles: int = Field(default=32, ge=0, le=1000)
    """Tissue tiles and plain pathology pictures."""
    radiology: int = Field(default=50, ge=0, le=1000)
    """Slices, radiographs and plain radiology pictures."""
    tile_pixels: int = Field(default=512, ge=32, le=2000)
    """The side of a tile."""
    microns_per_pixel: float = Field(default=0.5, ge=0.1, le=8)
    """The scale of a tile. A slide that was scanned more coarsely is not enlarged."""
    max_pixels: int = Field(default=1024, ge=32, le=2000)
    """The longest side of any image other than a tile."""
    max_kilobytes: int = Field(default=140, ge=10, le=3500)
    """A larger image is compressed harder, and then made smaller, until it fits."""
    allow_burned_in_text: bool = False
    """Also show the kinds of image that often have a name or date in their pixels, such as ultrasound."""
