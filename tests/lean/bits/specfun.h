/* tox.ini puts this in place of libstdc++'s special mathematical functions. No test uses them, and
   <cmath> would have nvcc read them for every file, in a fifth of the time of a small compile. */
