<?xml version="1.0"?>
<package format="3">
  <name>rip_drivers</name>
  <version>0.1.0</version>
  <description>EBIMU and Dynamixel drivers: bytes in, SI values in the policy's frame out.</description>
  <maintainer email="maintainers@rip.example">The rip maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- The other Python packages come from pip: see docs/install.md. -->
  <exec_depend>rip_common</exec_depend>
  <exec_depend>rip_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-serial</exec_depend>

  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>python3-pytest-timeout</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
