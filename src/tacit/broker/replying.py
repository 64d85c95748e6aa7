"""`wait_classified` and `show_image`, by which agent code shapes its own reply."""

from __future__ import annotations

from typing import Any, cast

from tacit.broker.call import Call
from tacit.broker.user import Image
from tacit.contracts.capability import Functions, in_guest
from tacit.contracts.context import Classified
from tacit.workspace.project import Project

MAX_IMAGE_BYTES = 3_750_000  # in one reply. As base64 that is five million, which some APIs and clients just take
MAX_IMAGES = 10
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg"}


class Replying(Functions):
    @property
    def _call(self) -> Call:
        return cast(Call, self.context)

    def wait_classified(self, seconds: float) -> None:
        """The reply waits exactly this long for classified work."""
        limit = self._call.config.execution_timeout_ms / 1000
        if not 0 <= seconds <= limit:
            raise ValueError(f"the wait must be between 0 and {limit:g} seconds")
        self._call.work.named_wait = seconds

    @in_guest("tacit.guest.for_user:show_image")
    def show_image(self, image: bytes | Classified[Any] | Any) -> None:
        """PNG or JPEG bytes or file, a matplotlib figure or a PIL image."""
        call = self._call
        if isinstance(image, Classified):
            call.later(self._save_privately, image, sink=True, places=("images",))
            return
        if len(call.images) >= MAX_IMAGES:
            raise ValueError(f"one snippet can show {MAX_IMAGES} images")
        kind = _kind_of(image)
        if len(cast(bytes, image)) + sum(len(each.data) for each in call.images) > MAX_IMAGE_BYTES:
            raise ValueError(f"one snippet can show {MAX_IMAGE_BYTES / 1e6:g} MB of images: scale this one down")
        call.images.append(Image(f"image/{kind}", cast(bytes, image)))

    def _save_privately(self, image: Any) -> None:
        _kind_of(image)
        self._call.note(f"a classified image is in {self._call.shared(Project).keep_image(image)}")


def _kind_of(image: Any) -> str:
    for signature, kind in _SIGNATURES.items():
        if isinstance(image, bytes) and image.startswith(signature):
            return kind
    raise ValueError("that is not a PNG or JPEG image")
