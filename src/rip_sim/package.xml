<?xml version="1.0"?>
<package format="3">
  <name>rip_sim</name>
  <version>0.1.0</version>
  <description>A MuJoCo pendulum with a byte-level EBIMU and Dynamixel on pseudo-terminals.</description>
  <maintainer email="maintainers@rip.example">The rip maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- The other Python packages come from pip: see docs/install.md. -->
  <exec_depend>rip_common</exec_depend>
  <exec_depend>rip_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>python3-numpy</exec_depend>

  <test_depend>rclpy</test_depend>
  <test_depend>python3-serial</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>python3-pytest-timeout</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
