<!-- A biped of 7 kg, with nothing but its links. Its legs are straight, as most files leave them. -->
<mujoco model="stroller">
  <compiler angle="radian"/>
  <default>
    <joint axis="0 1 0" actuatorfrcrange="-20 20"/>
    <geom type="capsule" rgba="0.25 0.27 0.32 1"/>
  </default>
  <worldbody>
    <body name="trunk" pos="0 0 0.5">
      <freejoint/>
      <geom type="box" size="0.045 0.08 0.11" pos="0 0 0.11" mass="3.1" rgba="0.2 0.55 0.75 1"/>
      <geom type="sphere" size="0.05" pos="0 0 0.28" mass="0.4"/>
      <body name="left_arm" pos="0 0.114 0.2">
        <joint name="left_shoulder" range="-2 2"/>
        <geom size="0.018" fromto="0 0 0 0 0.015 -0.2" mass="0.25"/>
      </body>
      <body name="left_thigh" pos="0 0.06 -0.05">
        <joint name="left_hip_yaw" axis="0 0 1" range="-0.6 0.6"/>
        <joint name="left_hip_roll" axis="1 0 0" range="-0.5 0.5"/>
        <joint name="left_hip" range="-1.6 1"/>
        <geom size="0.026" fromto="0 0 0 0 0 -0.2" mass="0.8" rgba="0.2 0.55 0.75 1"/>
        <body name="left_shin" pos="0 0 -0.2">
          <joint name="left_knee" range="0 2.3"/>
          <geom size="0.02" fromto="0 0 0 0 0 -0.19" mass="0.5"/>
          <body name="left_foot" pos="0 0 -0.2">
            <joint name="left_ankle" range="-0.9 0.9"/>
            <joint name="left_ankle_roll" axis="1 0 0" range="-0.4 0.4"/>
            <geom type="box" size="0.07 0.03 0.01" pos="0.02 0 -0.025" mass="0.2" rgba="0.2 0.55 0.75 1"/>
          </body>
        </body>
      </body>
      <body name="right_arm" pos="0 -0.114 0.2">
        <joint name="right_shoulder" range="-2 2"/>
        <geom size="0.018" fromto="0 0 0 0 -0.015 -0.2" mass="0.25"/>
      </body>
      <body name="right_thigh" pos="0 -0.06 -0.05">
        <joint name="right_hip_yaw" axis="0 0 1" range="-0.6 0.6"/>
        <joint name="right_hip_roll" axis="1 0 0" range="-0.5 0.5"/>
        <joint name="right_hip" range="-1.6 1"/>
        <geom size="0.026" fromto="0 0 0 0 0 -0.2" mass="0.8" rgba="0.2 0.55 0.75 1"/>
        <body name="right_shin" pos="0 0 -0.2">
          <joint name="right_knee" range="0 2.3"/>
          <geom size="0.02" fromto="0 0 0 0 0 -0.19" mass="0.5"/>
          <body name="right_foot" pos="0 0 -0.2">
            <joint name="right_ankle" range="-0.9 0.9"/>
            <joint name="right_ankle_roll" axis="1 0 0" range="-0.4 0.4"/>
            <geom type="box" size="0.07 0.03 0.01" pos="0.02 0 -0.025" mass="0.2" rgba="0.2 0.55 0.75 1"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
