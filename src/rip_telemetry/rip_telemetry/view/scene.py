"""The rig in 3D, built from its URDF."""

from xml.etree.ElementTree import Element, fromstring

import numpy as np
from nicegui import ui
from nicegui.elements.scene.scene_object3d import Object3D

from rip_common.signals import shortest_angle
from rip_common.urdf_tree import Array, numbers, rotation_about

FRAME_RATE_HZ = 25
_BACKGROUND = "#e6ebf3"
_FIELD_OF_VIEW_DEG = 26
_LEAST_TURN_RAD = np.radians(0.25)  # about half a pixel at the pole's tip


class RigScene:
    """Draws what `to_urdf` writes: boxes, cylinders and spheres in named materials."""

    def __init__(self, urdf: str) -> None:
        self._robot = fromstring(urdf)
        self._joints: dict[str, tuple[Object3D, Array]] = {}
        self._angles_rad: dict[str, float] = {}
        height_m = self._offset_m("arm")[2]
        reach_m = max(height_m, 1.2 * self._offset_m("pole")[0])
        self._scene = ui.scene(
            camera=ui.scene.perspective_camera(fov=_FIELD_OF_VIEW_DEG, near=0.02, far=50),
            polar_grid=(0.75 * reach_m, 12, 3, 96),
            background_color=_BACKGROUND,
            fps=FRAME_RATE_HZ,
            click_events=[],
        ).classes("scene")
        self._scene.on("init", js_handler=f"() => renderOnlyChanges(getElement({self._scene.id}))")
        with self._scene:
            self._add_link("base_link")
            # The scene's own light is nearly even, which makes round parts look flat.
            lamp = self._scene.spot_light(intensity=1.5, decay=0).rotate(0, 0, np.pi / 2)
            lamp.move(2 * reach_m, -9 * reach_m, height_m)
        self._scene.move_camera(
            *(4.3 * reach_m, -2.6 * reach_m, height_m + 1.3 * reach_m),
            *(0, 0, 0.87 * height_m),
            duration=0,
        )

    def pose(self, **angles_rad: float) -> bool:
        """By joint name. False if no joint has turned far enough to be worth drawing."""
        shown_rad = self._angles_rad
        if shown_rad and all(
            abs(shortest_angle(angle_rad - shown_rad[name])) < _LEAST_TURN_RAD
            for name, angle_rad in angles_rad.items()
        ):
            return False
        self._angles_rad = angles_rad
        for name, angle_rad in angles_rad.items():
            group, axis = self._joints[name]
            group.rotate_R(rotation_about(axis, angle_rad).round(4).tolist())
        return True

    def _offset_m(self, joint: str) -> list[float]:
        origin = self._robot.find(f"joint[@name='{joint}']/origin")
        return [float(value) for value in numbers(origin, "xyz", 0, 0, 0)]

    def _add_link(self, name: str) -> None:
        for visual in self._robot.iterfind(f"link[@name='{name}']/visual"):
            with self._group_at(visual):
                for shape in visual.iterfind("geometry/*"):
                    self._add_shape(shape).material(self._colour(visual))
        for joint in self._robot.iterfind(f"joint/parent[@link='{name}']/.."):
            with (
                self._group_at(joint),
                self._scene.group().with_name(joint.attrib["name"]) as moving,
            ):
                self._joints[joint.attrib["name"]] = (
                    moving,
                    numbers(joint.find("axis"), "xyz", 1, 0, 0),
                )
                self._add_link(joint.findall("child")[0].attrib["link"])

    def _group_at(self, element: Element) -> Object3D:
        origin = element.find("origin")
        roll, pitch, yaw = map(rotation_about, np.eye(3), numbers(origin, "rpy", 0, 0, 0))
        group = self._scene.group().move(*numbers(origin, "xyz", 0, 0, 0).tolist())
        return group.rotate_R((yaw @ pitch @ roll).tolist())

    def _add_shape(self, shape: Element) -> Object3D:
        if shape.tag == "box":
            return self._scene.box(*numbers(shape, "size", 0, 0, 0).tolist())
        radius_m = float(shape.attrib["radius"])
        if shape.tag == "sphere":
            return self._scene.sphere(radius_m)
        cylinder = self._scene.cylinder(radius_m, radius_m, float(shape.attrib["length"]), 48)
        return cylinder.rotate(np.pi / 2, 0, 0)  # along Y in three.js, along Z in a URDF

    def _colour(self, visual: Element) -> str:
        name = visual.findall("material")[0].attrib["name"]
        rgba = numbers(self._robot.find(f"material[@name='{name}']/color"), "rgba", 1, 1, 1, 1)
        return "#" + bytes(round(255 * part) for part in rgba[:3]).hex()
