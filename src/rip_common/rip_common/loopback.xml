<?xml version="1.0" encoding="UTF-8"?>
<!--
  With the LOCALHOST range alone, Fast DDS listens on every interface, and admits any host that
  names this one as a static peer. This transport comes before the one that ROS adds, and takes
  each port on loopback only; the other then cannot bind it.
-->
<dds xmlns="http://www.eprosima.com">
  <!-- It would report at every start that shared memory is off: see discovery.py. -->
  <log>
    <use_default>FALSE</use_default>
  </log>
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>loopback</transport_id>
        <type>UDPv4</type>
        <interfaceWhiteList>
          <address>127.0.0.1</address>
        </interfaceWhiteList>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="this_computer" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>loopback</transport_id>
        </userTransports>
        <!-- A new tool, such as a call to stop, may hear of us only at the next announcement. -->
        <builtin>
          <discovery_config>
            <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
          </discovery_config>
        </builtin>
      </rtps>
    </participant>
    <!-- See network.xml. -->
    <data_writer profile_name="service">
      <qos>
        <reliability>
          <max_blocking_time><sec>0</sec><nanosec>15000000</nanosec></max_blocking_time>
        </reliability>
      </qos>
    </data_writer>
  </profiles>
</dds>
