"""The IMU's node. As a process of its own it publishes every sample on `pole`."""

import time

from rip_msgs.msg import PoleSample
from sensor_msgs.msg import Imu

from rip_common import realtime
from rip_common.ros.base import CONTROL_QOS, stamp
from rip_common.ros.process import ros_process, spin_in_background
from rip_common.timing import PeriodicTasks, Task
from rip_drivers.imu.server import SensorServer
from rip_drivers.node import DriverNode
from rip_drivers.port import SerialHost
from rip_drivers.registry import make_imu


class ImuNode(DriverNode):
    def __init__(self) -> None:
        super().__init__("imu", "imu_port")
        self.driver = make_imu(SerialHost(), self.rig.imu)
        self._message = Imu()
        self._message.header.frame_id = self.setting("frame_id", "imu_link", "The sensor's frame")
        self._publisher = self.create_publisher(Imu, "imu/data", 10)
        self.tasks: list[Task] = [
            (self.declare_publish_period_s(), self._publish_imu),
            (1.0, lambda: self.publish_health(self.driver.health())),
        ]
        self.prepare(self.driver.path)

    def _publish_imu(self) -> None:
        if not (self._publisher.get_subscription_count() and (reading := self.driver.reading())):
            return
        message = self._message
        message.header.stamp = stamp(reading.received_s)
        turn, rate = message.orientation, message.angular_velocity
        turn.w, turn.x, turn.y, turn.z = reading.orientation_wxyz
        rate.x, rate.y, rate.z = reading.angular_velocity_rad_s
        if reading.acceleration_m_s2:
            felt = message.linear_acceleration
            felt.x, felt.y, felt.z = reading.acceleration_m_s2
        message.linear_acceleration_covariance[0] = 0.0 if reading.acceleration_m_s2 else -1.0
        self._publisher.publish(message)


def main() -> None:
    with ros_process() as exit_request:
        node = ImuNode()
        with spin_in_background([node]), node.driver:
            node.driver.connect()
            publisher = node.create_publisher(PoleSample, "pole", CONTROL_QOS)
            server = SensorServer(node.driver, PoleSample(), publisher.publish)
            tasks = PeriodicTasks(node.tasks, time.monotonic())
            realtime.enter_control_loop()
            while not exit_request.made:
                if (now_s := server.step()) >= tasks.next_due_s:
                    tasks.run_due(now_s)


if __name__ == "__main__":
    main()
