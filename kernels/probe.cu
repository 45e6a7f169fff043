// Reports which code path ran, and which compiler made it.
extern "C" __global__ void probe(int* answer) {
#ifdef __CUDA_ARCH__
    answer[0] = __CUDA_ARCH__;
#endif
#ifdef __CUDACC_VER_MAJOR__
    answer[1] = __CUDACC_VER_MAJOR__;
    answer[2] = __CUDACC_VER_MINOR__;
#else  // clang has only the version of the toolkit's headers.
    answer[1] = CUDA_VERSION / 1000;
    answer[2] = CUDA_VERSION % 1000 / 10;
#endif
#ifdef __CUDACC_RTC__
    answer[3] = 1;
#else
    answer[3] = 0;
#endif
}
