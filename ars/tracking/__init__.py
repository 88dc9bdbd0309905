"""Where a run's rows go besides its folder: TensorBoard, MLflow and Weights & Biases."""
