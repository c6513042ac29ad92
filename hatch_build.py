"""Fills in the dependencies from pyproject.toml. No environment marker tells a free-threaded Python
from the usual one, so that is asked of the Python that builds the wheel."""

import sysconfig
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["dependencies"] = list(self.config["dependencies"])
        if not sysconfig.get_config_var("Py_GIL_DISABLED"):
            metadata["dependencies"] += self.config["unless-free-threaded"]
