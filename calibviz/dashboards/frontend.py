"""The base of the widgets that have JavaScript of their own, and the assets that they share."""

import gzip
import re
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets

from calibviz.figures import theme


def static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


class Channel(ipywidgets.Widget):
    """State and messages for the browser, with no view.

    An anywidget that takes over two seconds to start, as on a slow laptop, ignores the kernel for ever
    after. A plain model has no such limit, so everything that changes travels through one.
    """

    _model_name = traitlets.Unicode("WidgetModel").tag(sync=True)
    _model_module = traitlets.Unicode("@jupyter-widgets/base").tag(sync=True)
    _model_module_version = traitlets.Unicode("2.0.0").tag(sync=True)
    value = traitlets.Any().tag(sync=True)


_assets: Channel | None = None


def _quick_to_parse(bundle: bytes) -> bytes:
    """plotly.js sits inside two arrow functions, and Chromium reads all 5 MB again to enter each.

    A `function` in brackets is compiled at first sight. A bundle with another wrapper is left as it is.
    """
    wrapper = rb'this, \(\) => \{(\s*"use strict";var Plotly=)\(\(\)=>\{(.*)\}\)\);\s*\Z'
    return re.sub(wrapper, rb"this, (function(){\1(function(){\2})));", bundle, count=1, flags=re.DOTALL)


def assets() -> Channel:
    """plotly.js, compressed, and the style sheet: one copy for all the widgets of a kernel."""
    global _assets
    if _assets is None or _assets.comm is None:
        script = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
        plotly = gzip.compress(_quick_to_parse(script), compresslevel=5)
        _assets = Channel(value={"plotly": plotly, "css": static("style.css"), "dark": theme.DARK})
    return _assets


def script(name: str) -> str:
    """A widget's module: the shared prelude, then its own code."""
    return static("prelude.js") + static(name)


class BrowserWidget(anywidget.AnyWidget):
    _channel_id = traitlets.Unicode().tag(sync=True)
    _assets_id = traitlets.Unicode().tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        self.channel = Channel()
        self.channel.on_msg(lambda _widget, content, _buffers: self.receive(content))
        super().__init__(_channel_id=self.channel.model_id, _assets_id=assets().model_id, **traits)

    def receive(self, content: dict[str, Any]) -> None:
        """Handle a message from the browser."""
        raise NotImplementedError

    def close(self) -> None:
        self.channel.close()
        super().close()
