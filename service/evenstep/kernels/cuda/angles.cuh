// Directions in degrees, from 0 up to but not including 360. cpu/angles.py describes each function.

__device__ inline double wrap_angle(double degrees) {
  double angle = fmod(degrees, 360.0);
  if (angle <= 0) angle += 360;  // zero too, so that none is negative
  return angle == 360 ? 0 : angle;
}

__device__ inline double round_angle(double degrees) {
  return wrap_angle(rint(wrap_angle(degrees) * ANGLE_SCALE) / ANGLE_SCALE);
}

__device__ inline double along_arc(double start, double stop, double share) {
  double turn = wrap_angle(stop - start);
  if (turn == 0) return start;
  if (fabs(turn - 180) < OPPOSITE) return NULL_VALUE;
  return round_angle(start + share * (turn > 180 ? turn - 360 : turn));
}
