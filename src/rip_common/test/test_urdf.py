from dataclasses import asdict, replace
from pathlib import Path

import pytest

from rip_common.errors import RipError
from rip_common.mechanics import REFERENCE_MECHANICS
from rip_common.urdf import MAX_BYTES, REFERENCE_URDF, read_urdf
from rip_common.urdf_writer import to_urdf

DATA = Path(__file__).parent / "data"

# The arm lies along Y, the hinge is its joint's Z, the pole hangs at 0 and the rod's inertia is
# given in a turned frame. The weight sits 0.2 m from the hinge.
CAD_EXPORT = """<?xml version="1.0" encoding="utf-8"?>
<robot name="Assem1">
  <link name="world"/>
  <link name="Stand"><visual><geometry><mesh filename="package://gone/a.STL"/></geometry></visual>
  </link>
  <link name="Träger"><inertial><origin xyz="0 0.05 0"/><mass value="0.1"/>
    <inertia ixx="1E-04" iyy="1E-06" izz="1E-04" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <link name="Rod"><inertial><origin xyz="0 0.1 0.01" rpy="0 1.5707963268 0"/><mass value="0.03"/>
    <inertia ixx="2E-04" iyy="1E-07" izz="5E-04" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <link name="Weight"><inertial><mass value="0.01"/></inertial></link>
  <joint name="Revolute 2" type="revolute"><parent link="Träger"/><child link="Rod"/>
    <origin xyz="0 0.11 0.02" rpy="-1.5707963268 0 0"/><axis xyz="0 0 HINGE"/>
    <limit lower="0" upper="0" effort="0" velocity="0"/><dynamics damping="2e-5" friction="1e-4"/>
  </joint>
  <joint name="Rigid 1" type="fixed"><parent link="Rod"/><child link="Weight"/>
    <origin xyz="0 0.2 0.01"/></joint>
  <joint name="Revolute 1" type="continuous"><parent link="Stand"/><child link="Träger"/>
    <origin xyz="0.3 0.1 0.2" rpy="0 0 0.7"/><axis xyz="0 0 MOTOR"/></joint>
  <joint name="anchor" type="fixed"><parent link="world"/><child link="Stand"/>
    <origin rpy="TILT 0 0"/></joint>
  <transmission name="drive"><joint name="Revolute 1"/></transmission>
</robot>
"""


def cad_export(motor=1, hinge=1, tilt=0):
    text = CAD_EXPORT.replace("MOTOR", str(motor)).replace("HINGE", str(hinge))
    return text.replace("TILT", str(tilt))


@pytest.fixture
def read(tmp_path):
    def read_content(content):
        path = tmp_path / "rig.urdf"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_urdf(path)

    return read_content


def test_reference_rig():
    assert list(asdict(read_urdf(REFERENCE_URDF)).values()) == pytest.approx(
        [0.15, 0.00045, 0.06, 0.075, 0.3, 0.06, 0.14, 0.0016, 1e-4, 0, "reference", 0, 0]
    )
    assert REFERENCE_URDF.read_text() == to_urdf(REFERENCE_MECHANICS)


@pytest.mark.parametrize("hand", ["reference", "mirrored"])
def test_round_trip(read, hand):
    mechanics = replace(
        REFERENCE_MECHANICS, arm_length_m=0.2, pole_friction_nm=1e-4, handedness=hand
    )
    assert asdict(read(to_urdf(mechanics))) == pytest.approx(asdict(mechanics))


@pytest.mark.parametrize("tilt", [0, -1.5707963268], ids=["z up", "y up"])
@pytest.mark.parametrize(
    ("motor", "hinge", "hand"),
    [(-1, 1, "reference"), (1, -1, "reference"), (1, 1, "mirrored"), (-2, -1, "mirrored")],
)
def test_cad_export(read, motor, hinge, hand, tilt):
    assert asdict(read(cad_export(motor, hinge, tilt))) == pytest.approx(
        {
            "arm_length_m": 0.12,
            "arm_inertia_kg_m2": 1e-4 + 0.1 * 0.05**2 + 1e-7,  # with the rod's about its length
            "arm_mass_kg": 0.1,
            "arm_com_m": 0.05,
            "pole_length_m": 0.25,
            "pole_mass_kg": 0.04,
            "pole_com_m": 0.125,
            "pole_inertia_kg_m2": 2e-4 + 0.03 * 0.1**2 + 0.01 * 0.2**2,
            "pole_damping_nm_s_rad": 2e-5,
            "pole_friction_nm": 1e-4,
            "handedness": hand,
            "base_tilt_rad": 0,
            "base_tilt_azimuth_rad": 0,
        }
    )


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n\n" + text,
        lambda text: text.replace("utf-8", "utf-16").encode("utf-16"),
        lambda text: text.replace("utf-8", "iso-8859-1").encode("latin-1"),
    ],
)
def test_as_editors_save_it(read, saved):
    assert read(saved(cad_export())) == read(cad_export())


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("</robot>", "", "not valid XML"),
        ("robot", "mujoco", "not <robot>"),
        ('"continuous"', '"fixed"', "has 1"),
        ('"continuous"', '"prismatic"', "'Revolute 1' is of type 'prismatic'"),
        ('<parent link="Träger"/>', '<parent link="Stand"/>', "carries the other"),
        ('<parent link="Träger"/>', '<parent link="Arm"/>', "'Arm', which is not a link"),
        ('<child link="Weight"/>', '<child link="Rod"/>', "two parents"),
        ('rpy="-1.5707963268 0 0"', "", "right angles"),
        ('rpy="-1.5707963268 0 0"', 'rpy="0 1.57 0"', "across the arm"),
        ("0 0.11 0.02", "0 110 20", "in metres"),
        ("0 0.11 0.02", "0 0,11 0,02", "decimal point"),
        ("0 0.11 0.02", "0 ${length} 0", "xacro"),
        ("0 0.11 0.02", "0 nan 0", "cannot be read"),
        ('xyz="0 0 1"', 'xyz="0 0 0"', "length 0"),
        ('"0.1"', '"0"', "has no mass"),
        ('"0.1"', '"100"', "kilograms"),
        ('"0.1"', '"-1"', "negative"),
        ('izz="5E-04" ixy="0"', 'izz="5E-04" ixy="1E-02"', "no real parts"),
        pytest.param("</robot>", " " * MAX_BYTES, "too large", id="huge"),
    ],
)
def test_mistakes_are_named(read, old, new, words):
    with pytest.raises(RipError, match=words):
        read(cad_export().replace(old, new))


@pytest.mark.parametrize("name", ["shaft_on_arm.urdf", "shaft_on_pole.urdf"])
def test_the_hinges_shaft_may_turn_with_either_link(name):
    mechanics = read_urdf(DATA / name)
    assert mechanics.natural_frequency_rad_s == pytest.approx(9.9045, abs=1e-4)
    assert mechanics.coupling == pytest.approx(1.0)
    assert mechanics.loaded_arm_inertia_kg_m2 == pytest.approx(4.2e-4)


def test_xacro_with_an_include_from_a_package_that_was_never_built(tmp_path, read):
    package = tmp_path / "my robot"
    (package / "urdf").mkdir(parents=True)
    (package / "package.xml").write_text("<package><name>furuta_description</name></package>")
    top = '<robot name="Assem1" xmlns:xacro="http://www.ros.org/wiki/xacro">'
    (package / "sizes.xacro").write_text(f'{top}<xacro:property name="mm" value="0.001"/></robot>')
    include = '<xacro:include filename="$(find furuta_description)/sizes.xacro"/>'
    text = cad_export().replace('<robot name="Assem1">', top + include)
    path = package / "urdf" / "rig.urdf.xacro"
    path.write_text(text.replace("0 0.11 0.02", "0 ${110 * mm} ${20 * mm}"), "utf-8")
    assert asdict(read_urdf(path)) == pytest.approx(asdict(read(cad_export())))
