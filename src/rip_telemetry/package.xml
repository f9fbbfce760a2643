<?xml version="1.0"?>
<package format="3">
  <name>rip_telemetry</name>
  <version>0.1.0</version>
  <description>Run statistics, recording, the black box and the live page.</description>
  <maintainer email="maintainers@rip.example">The rip maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- The other Python packages come from pip: see docs/install.md. -->
  <exec_depend>rip_common</exec_depend>
  <exec_depend>rip_msgs</exec_depend>
  <exec_depend>rip_sim</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>python3-numpy</exec_depend>

  <test_depend>python3-pytest</test_depend>
  <test_depend>python3-pytest-timeout</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
