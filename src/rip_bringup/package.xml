<?xml version="1.0"?>
<package format="3">
  <name>rip_bringup</name>
  <version>0.1.0</version>
  <description>Launch files, configuration, the wiring, and the entry points that compose the other packages.</description>
  <maintainer email="maintainers@rip.example">The rip maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- The other Python packages come from pip: see docs/install.md. -->
  <exec_depend>rip_common</exec_depend>
  <exec_depend>rip_control</exec_depend>
  <exec_depend>rip_drivers</exec_depend>
  <exec_depend>rip_msgs</exec_depend>
  <exec_depend>rip_policy</exec_depend>
  <exec_depend>rip_sim</exec_depend>
  <exec_depend>rip_telemetry</exec_depend>
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>robot_state_publisher</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>ros2run</exec_depend>
  <exec_depend>python3-venv</exec_depend>
  <exec_depend>util-linux</exec_depend>

  <test_depend>python3-psutil</test_depend>
  <test_depend>python3-serial</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>python3-pytest-timeout</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
