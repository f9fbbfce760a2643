<?xml version="1.0"?>
<package format="3">
  <name>rip_lab</name>
  <version>0.1.0</version>
  <description>Offline tools: checks, reports, the JAX twin, identification and training.</description>
  <maintainer email="maintainers@rip.example">The rip maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- The other Python packages come from pip: see docs/install.md. -->
  <exec_depend>rip_common</exec_depend>
  <exec_depend>rip_control</exec_depend>
  <exec_depend>rip_policy</exec_depend>
  <exec_depend>rip_sim</exec_depend>
  <exec_depend>rip_telemetry</exec_depend>
  <exec_depend>python3-numpy</exec_depend>

  <test_depend>python3-pytest</test_depend>
  <test_depend>python3-pytest-timeout</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
