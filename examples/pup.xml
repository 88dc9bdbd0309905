<!-- A quadruped of 3 kg, with nothing but its links: no floor, no actuators and no keyframe. -->
<mujoco model="pup">
  <compiler angle="radian"/>
  <default>
    <geom type="capsule" rgba="0.25 0.27 0.32 1"/>
    <default class="shoulder">
      <joint axis="1 0 0" range="-0.7 0.7" actuatorfrcrange="-5 5"/>
      <geom type="sphere" size="0.026" mass="0.16"/>
    </default>
    <default class="thigh">
      <joint axis="0 1 0" range="-1 2.5" actuatorfrcrange="-5 5"/>
      <geom size="0.014" fromto="0 0 0 0 0 -0.12" mass="0.14" rgba="0.93 0.55 0.16 1"/>
    </default>
    <default class="shin">
      <joint axis="0 1 0" range="-2.6 -0.3" actuatorfrcrange="-5 5"/>
      <geom size="0.008" fromto="0 0 0 0 0 -0.11" mass="0.04"/>
    </default>
    <default class="paw">
      <geom type="sphere" size="0.015" pos="0 0 -0.12" mass="0.01"/>
    </default>
  </default>
  <worldbody>
    <body name="trunk" pos="0 0 0.3">
      <freejoint/>
      <geom name="trunk" type="box" size="0.1 0.05 0.03" mass="1.45" rgba="0.93 0.55 0.16 1"/>
      <geom name="head" size="0.03" fromto="0.15 0 0.04 0.18 0 0.035" mass="0.15" rgba="0.93 0.55 0.16 1"/>
      <site name="nose" pos="0.21 0 0.035" size="0.008" rgba="0.1 0.1 0.1 1"/>
      <body name="front_left_shoulder" pos="0.12 0.045 0" childclass="shoulder">
        <joint name="front_left_roll"/>
        <geom/>
        <body name="front_left_thigh" pos="0 0.035 0" childclass="thigh">
          <joint name="front_left_hip"/>
          <geom/>
          <body name="front_left_shin" pos="0 0 -0.12" childclass="shin">
            <joint name="front_left_knee"/>
            <geom/>
            <geom name="front_left_paw" class="paw"/>
          </body>
        </body>
      </body>
      <body name="front_right_shoulder" pos="0.12 -0.045 0" childclass="shoulder">
        <joint name="front_right_roll"/>
        <geom/>
        <body name="front_right_thigh" pos="0 -0.035 0" childclass="thigh">
          <joint name="front_right_hip"/>
          <geom/>
          <body name="front_right_shin" pos="0 0 -0.12" childclass="shin">
            <joint name="front_right_knee"/>
            <geom/>
            <geom name="front_right_paw" class="paw"/>
          </body>
        </body>
      </body>
      <body name="hind_left_shoulder" pos="-0.12 0.045 0" childclass="shoulder">
        <joint name="hind_left_roll"/>
        <geom/>
        <body name="hind_left_thigh" pos="0 0.035 0" childclass="thigh">
          <joint name="hind_left_hip"/>
          <geom/>
          <body name="hind_left_shin" pos="0 0 -0.12" childclass="shin">
            <joint name="hind_left_knee"/>
            <geom/>
            <geom name="hind_left_paw" class="paw"/>
          </body>
        </body>
      </body>
      <body name="hind_right_shoulder" pos="-0.12 -0.045 0" childclass="shoulder">
        <joint name="hind_right_roll"/>
        <geom/>
        <body name="hind_right_thigh" pos="0 -0.035 0" childclass="thigh">
          <joint name="hind_right_hip"/>
          <geom/>
          <body name="hind_right_shin" pos="0 0 -0.12" childclass="shin">
            <joint name="hind_right_knee"/>
            <geom/>
            <geom name="hind_right_paw" class="paw"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
