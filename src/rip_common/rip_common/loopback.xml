<?xml version="1.0" encoding="UTF-8"?>
<!--
  UDP on loopback, and no other transport. ROS's own LOCALHOST range is no substitute:
  - it listens on every interface, and admits any host that names this one as a static peer;
  - it adds shared memory, which on meeting a busy new peer sleeps for 333 ms under the lock that
    every publisher needs, and the pole falls.
-->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>loopback</transport_id>
        <type>UDPv4</type>
        <interfaceWhiteList>
          <address>127.0.0.1</address>
        </interfaceWhiteList>
        <!-- How many ROS processes hear our announcements. Each costs a datagram per announcement. -->
        <maxInitialPeersRange>64</maxInitialPeersRange>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="this_computer" is_default_profile="true">
      <rtps>
        <useBuiltinTransports>false</useBuiltinTransports>
        <userTransports>
          <transport_id>loopback</transport_id>
        </userTransports>
        <builtin>
          <!-- Naming a unicast locator leaves out multicast, which other hosts could reach. -->
          <metatrafficUnicastLocatorList>
            <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
          </metatrafficUnicastLocatorList>
          <initialPeersList>
            <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
          </initialPeersList>
          <!-- A new tool, such as a call to stop, may hear of us only at the next announcement. -->
          <discovery_config>
            <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
          </discovery_config>
        </builtin>
      </rtps>
    </participant>
    <!-- See network.xml. A history grows when it must: room for the usual 100 samples costs 2 MB a process. -->
    <data_writer profile_name="service">
      <topic><resourceLimitsQos><allocated_samples>4</allocated_samples></resourceLimitsQos></topic>
      <qos>
        <reliability>
          <max_blocking_time><sec>0</sec><nanosec>15000000</nanosec></max_blocking_time>
        </reliability>
      </qos>
    </data_writer>
    <data_writer profile_name="topic" is_default_profile="true">
      <topic><resourceLimitsQos><allocated_samples>4</allocated_samples></resourceLimitsQos></topic>
      <times>
        <heartbeatPeriod><sec>0</sec><nanosec>100000000</nanosec></heartbeatPeriod>
      </times>
    </data_writer>
    <data_reader profile_name="reader" is_default_profile="true">
      <topic><resourceLimitsQos><allocated_samples>4</allocated_samples></resourceLimitsQos></topic>
    </data_reader>
  </profiles>
</dds>
