# A rig file, with every setting at its default. `rip setup --rig FILE` writes one for you, and
# keeps whatever else it finds there. Leave out what you do not want to change.
version: 1
name:  # shown in reports
notes: ""  # shown in reports
urdf:  # URDF or xacro with your rig's geometry, relative to this file; empty: the reference rig's
calibrated: false  # true once rip setup has measured the signs and axes below

imu:
  driver: ebimu  # or quadrature for an encoder, or your own, as ./sensor.py or mine.sensor
  options:  # settings that your own driver declares
  port:  # best a name in /dev/serial/by-id, which outlasts replugging
  baud:  # empty: the EBIMU's two factory rates, or 500000 for quadrature
  counts_per_turn:  # of an encoder: four for each of its lines
  # Measured by rip setup, for any sensor but the EBIMU.
  direction: 1  # sign of the pole's tilt when the sensor's angle grows
  zero_rad: 0  # what your own driver reads with the pole upright
  # The rest is for the EBIMU.
  sensor_id:  # of a wireless sensor; empty: the only one heard
  encoding: binary  # or ascii; only binary frames carry a checksum
  rate_hz: 500  # or 1000, for a policy of that rate
  # Measured by rip setup. The axes are unit vectors in the sensor's frame.
  hinge_axis: [0, 1, 0]  # the gyro axis that reads positive as the tilt grows
  up_axis: [0, 0, 1]  # points up when the pole is balanced
  gyro_bias_rad_s: 0  # what the gyro reads about the hinge at rest

motor:
  driver: dynamixel  # or your own
  options:
  model: XM430-W210  # or another of docs/servos.md; rip setup reads it from the servo
  port:
  baud: 3000000  # 500 Hz needs 1000000 or more
  id: 1
  direction: -1  # sign of the arm's angle as the servo's position grows; after a change, run setup
  velocity_p_gain:  # empty: to suit the model; rip identify advises both gains
  velocity_i_gain:

safety:
  fall_angle_deg: 45  # tilt at which balancing stops, from 15 to 90
  max_turns: auto  # either way from the arm's zero; 0.25 for stops at 90°; unlimited; auto: 2 if wired
  arm_zero_deg:  # the servo's position at that zero; rip setup writes it if there are end stops
  sensor_gap_s: 0.15  # longest gap in the pole's readings to ride out, from 0.02 to 0.25
  max_speed_rad_s:  # caps the arm's speed, whatever drives it; empty for no cap

# rip setup adds what it measured, and every simulation then uses it:
# measured:
#   natural_frequency_rad_s: 7.18  # of small swings about hanging
#   coupling: 0.79  # pole's acceleration per arm acceleration, upright
#   base_tilt_rad: 0  # of the servo's axis from the vertical
#   base_tilt_azimuth_rad: 0  # arm's angle from the servo's centre when it points downhill

# rip identify adds a section `identified`, whose settled values take precedence.
# rip adapt adds a section `adapted:`, which tunes the shipped policy. Delete it to undo that.
