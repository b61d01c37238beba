"""One module for each stage. A stage describes steps, and never knows which engine runs them."""
