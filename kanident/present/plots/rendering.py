"""Turns a specification into an image, offline. vl-convert holds the GIL, so a server calls this in another process."""

from typing import Literal

import vl_convert

from kanident.present.plots.layout import VEGA_LITE
from kanident.present.plots.marks import Spec

ImageFormat = Literal["png", "svg"]
PNG_SCALE = 2  # sharp on dense screens and in print


def render(spec: Spec, image_format: ImageFormat) -> bytes:
    if image_format == "png":
        return vl_convert.vegalite_to_png(spec, VEGA_LITE, scale=PNG_SCALE, allowed_base_urls=[])
    return vl_convert.vegalite_to_svg(spec, VEGA_LITE, allowed_base_urls=[]).encode()


def script_bundle() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script that sets `window.vegaEmbed`."""
    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;", VEGA_LITE)
