# conda env create -f environment.yml, from the checkout. conda-forge builds pybullet for Pythons that have no wheel.
name: ars
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.10,<3.14
  - pybullet>=3.25  # What PyPI calls 3.2.5.
  - pip
  - pip:
      - .
