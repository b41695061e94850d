"""Where is the camera? Pose estimation for vehicle computers."""
