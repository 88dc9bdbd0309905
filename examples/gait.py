"""A gait generator for Swimmer: one sine wave for each joint, with five parameters in all and no feedback.

ars train Swimmer-v5 --controller examples/gait.py:Gait --preset none --step-size 0.2 --noise 0.2 --iterations 30
"""

import numpy as np


class Gait:
    parameter_count = 5
    initial_params = (0.5, 0.5, 0.5, 0.0, 0.0)  # Optional. The default is zeros.
    seconds_per_step = 0.04

    def reset(self, params: np.ndarray) -> None:
        self.hertz, self.amplitudes, self.phases = params[0], params[1:3], params[3:]
        self.time = 0.0

    def act(self, observation: np.ndarray) -> np.ndarray:
        self.time += self.seconds_per_step
        return self.amplitudes * np.sin(2 * np.pi * self.hertz * self.time + self.phases)
