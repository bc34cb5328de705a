"""Offscreen pictures of a MuJoCo robot, from a camera that follows it."""

import os
import sys
from importlib import import_module
from typing import Any

import mujoco
import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError

_WIDTH, _HEIGHT = 640, 360


class Camera:
    def __init__(self, model: Any) -> None:
        # `mujoco.Renderer` settles on a backend when MuJoCo is imported, and its default needs a display.
        headless = sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("MUJOCO_GL"))
        try:
            self._gl = import_module("mujoco.osmesa" if headless else "mujoco").GLContext(_WIDTH, _HEIGHT)
            self._gl.make_current()
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        except (ImportError, AttributeError, OSError, RuntimeError, mujoco.FatalError) as error:
            raise InputError(
                f"MuJoCo cannot start OpenGL ({error}). Without a display, install OSMesa "
                "(apt install libosmesa6) or, with a GPU, set MUJOCO_GL=egl."
            ) from None
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._model, self._scene, self._view = model, mujoco.MjvScene(model, 1000), mujoco.MjvCamera()
        self._view.distance, self._view.azimuth, self._view.elevation = 3.2, 105, -10

    def shoot(self, data: Any) -> Array:
        self._view.lookat[:] = *data.qpos[:2], 0.8
        data.light_xpos[:] = *data.qpos[:2], 4
        everything, frame = mujoco.mjtCatBit.mjCAT_ALL, mujoco.MjrRect(0, 0, _WIDTH, _HEIGHT)
        mujoco.mjv_updateScene(self._model, data, mujoco.MjvOption(), None, self._view, everything, self._scene)
        mujoco.mjr_render(frame, self._scene, self._context)
        pixels = np.empty((_HEIGHT, _WIDTH, 3), np.uint8)
        mujoco.mjr_readPixels(pixels, None, frame, self._context)
        return pixels[::-1].copy()

    def close(self) -> None:
        self._context.free()
        self._gl.free()
