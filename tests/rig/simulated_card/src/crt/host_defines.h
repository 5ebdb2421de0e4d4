/* PyTorch's wheels lack this compiler header, of which the type definitions need only these macros. */
#define __device_builtin__
#define __host__
#define __device__
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_align__(n) __align__(n)
#define CUDARTAPI
