<?xml version="1.0"?>
<package format="3">
  <name>rip_tests</name>
  <version>0.1.0</version>
  <description>Whole-stack tests.</description>
  <maintainer email="maintainers@rip.example">The rip maintainers</maintainer>
  <license>Apache-2.0</license>

  <test_depend>rip_gym</test_depend>
  <test_depend>iproute2</test_depend>
  <test_depend>ros2service</test_depend>
  <test_depend>ros2topic</test_depend>
  <test_depend>python3-psutil</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>python3-pytest-timeout</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
