"""The ranges of options that several neural problems have."""

from typing import Annotated, TypeAlias

import msgspec

Width: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=4096)]
Depth: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=32)]
"""The number of hidden layers."""
Margin: TypeAlias = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Discount: TypeAlias = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Trace: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]
