"""xdist's events on their way from a worker.

execnet packs them in pure Python, which takes a millisecond for each test, and ends the run at a
value that it does not know.
"""

from __future__ import annotations

import io
import pickle
from typing import Any

import pytest


def send_packed(config: pytest.Config) -> None:
    """In a worker, whose plugin of this name talks to the controller."""
    plugins = {type(plugin).__name__: plugin for plugin in config.pluginmanager.get_plugins()}
    interactor: Any = plugins.get("WorkerInteractor")
    if interactor:
        send = interactor.channel.send

        def sendevent(name: str, **details: object) -> None:
            if name != "runtest_protocol_complete":
                _Packer(packed := io.BytesIO()).dump((name, details))
                send(packed.getvalue())

        interactor.sendevent = sendevent


def receive_packed(node: Any) -> None:
    """In the controller, before the worker is set up."""
    process = node.process_from_remote
    node.process_from_remote = lambda event: process(
        pickle.loads(event) if isinstance(event, bytes) else event
    )


class _Packer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """It is asked of all but the plain builtins. Those others cross as text, since the
        controller is to import nothing of a cell."""
        return NotImplemented if value is str else (str, (str(value),))
