<?xml version="1.0"?>
<package format="3">
  <name>rip_gym</name>
  <version>0.1.0</version>
  <description>One Gymnasium environment over the twin, the mock and the rig.</description>
  <maintainer email="maintainers@rip.example">The rip maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- The other Python packages come from pip: see docs/install.md. -->
  <exec_depend>rip_bringup</exec_depend>
  <exec_depend>rip_cli</exec_depend>
  <exec_depend>rip_common</exec_depend>
  <exec_depend>rip_control</exec_depend>
  <exec_depend>rip_drivers</exec_depend>
  <exec_depend>rip_lab</exec_depend>
  <exec_depend>rip_policy</exec_depend>
  <exec_depend>python3-numpy</exec_depend>

  <test_depend>python3-pytest</test_depend>
  <test_depend>python3-pytest-timeout</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
