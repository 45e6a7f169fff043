extern "C" __global__ void ramp(int* x) { x[threadIdx.x] = threadIdx.x; }
