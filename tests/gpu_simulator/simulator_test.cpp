// The simulator is an oracle for other tests, so it must compute right, and catch each kind of planted fault.
#include <cublas_v2.h>
#include <gtest/gtest.h>
#include <nvrtc.h>

#include <bit>
#include <cmath>

#include "driver.hpp"

namespace {

using Count = long long;

std::string text_of(CUresult result) {
  const char* text = "";
  if (result != CUDA_SUCCESS) cuGetErrorString(result, &text);
  return text;
}

#define OK(call) EXPECT_EQ(text_of(call), "")
#define FAILS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

struct Shape {
  unsigned blocks = 1, threads = 64, cluster = 1, shared = 0;
};

class Simulator : public testing::Test {
 protected:
  void SetUp() override {
    setenv("GYRE_SIMULATED_GPUS", "2", 1);
    OK(cuInit(0));
    push(0);
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  }
  void TearDown() override { OK(cuCtxPopCurrent(nullptr)); }

  static void push(int device) {
    CUcontext context = nullptr;
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxPushCurrent(context));
  }

  void compile(const std::string& source) {
    nvrtcProgram program = nullptr;
    nvrtcCreateProgram(&program, ("#define KERNEL extern \"C\" __global__ void\n" + source).c_str(), "test.cu", 0,
                       nullptr, nullptr);
    const char* options[] = {"--gpu-architecture=sm_90", "--ftz=true", "--fmad=false"};
    const bool compiled = nvrtcCompileProgram(program, 3, options) == NVRTC_SUCCESS;
    std::size_t size = 0;
    (compiled ? nvrtcGetCUBINSize : nvrtcGetProgramLogSize)(program, &size);
    std::string text(size, 0);
    (compiled ? nvrtcGetCUBIN : nvrtcGetProgramLog)(program, text.data());
    nvrtcDestroyProgram(&program);
    ASSERT_TRUE(compiled) << text;
    OK(cuModuleLoadData(&module, text.c_str()));
  }

  template <class T>
  CUdeviceptr upload(const std::vector<T>& values) {
    CUdeviceptr address = 0;
    OK(cuMemAlloc(&address, values.size() * sizeof(T)));
    OK(cuMemcpyHtoDAsync(address, values.data(), values.size() * sizeof(T), stream));
    OK(cuStreamSynchronize(stream));
    return address;
  }

  template <class T>
  std::vector<T> download(CUdeviceptr address, std::size_t count) {
    std::vector<T> values(count);
    OK(cuMemcpyDtoHAsync(values.data(), address, count * sizeof(T), stream));
    return values;
  }

  // Every kernel takes an address and a number. These give the error, if any.
  std::string launch(const char* name, Shape shape, CUdeviceptr address, int number = 0) {
    if (const CUresult result = cuModuleGetFunction(&function, module, name)) return text_of(result);
    CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
    cluster.value.clusterDim = {shape.cluster, 1, 1};
    const CUlaunchConfig config{shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared, stream, &cluster, 1};
    void* arguments[] = {&address, &number};
    return text_of(cuLaunchKernelEx(&config, function, arguments, nullptr));
  }
  std::string run(const char* name, Shape shape, CUdeviceptr address, int number = 0) {
    const std::string error = launch(name, shape, address, number);
    return error + text_of(cuStreamSynchronize(stream));
  }

  template <class T>
  void check_math(const char* kernel);

  CUstream stream = nullptr;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
};

// The same text is compiled for the host and for the device.
#define MATH                                                                                                \
  exp(a), log(a), log1p(a), sin(a), cos(a), erf(a), tanh(a), pow(a, b), sqrt(a), rsqrt(a), floor(a), a / b, \
      fmax(a, b), fma(a, b, a), T(float(a))
#define INTEGERS                                                                                                     \
  a / b, a % b, a / 7, int(a) / 3, unsigned(a) % 10, a >> (b & 63), unsigned(a) >> (b & 31), a < b, (signed char)a,  \
      unsigned(a) < unsigned(b), Count(int(a)) * int(b), Count(double(a >> 1)), Count(float(a >> 1)), (a >> 9) & 31, \
      __umulhi(a, b), __ffs(a)
#define QUOTE(...) #__VA_ARGS__
#define TEXT(...) QUOTE(__VA_ARGS__)

template <class T>
void Simulator::check_math(const char* kernel) {
  using std::exp, std::log, std::log1p, std::sin, std::cos, std::erf, std::tanh, std::pow, std::sqrt, std::floor;
  using std::fmax, std::fma;
  const auto rsqrt = [](T a) { return 1 / sqrt(a); };
  std::vector<T> arguments{0, 1, 2, 3, T(1e-30), T(1e30), INFINITY, NAN}, table, expected;
  for (int power = -12; power < 40; power += 2) arguments.push_back(pow(T(1.9), T(power)));
  for (std::size_t index = arguments.size(); index-- > 0;) arguments.push_back(-arguments[index]);
  for (const T a : arguments) {
    for (const T b : arguments) {
      expected.insert(expected.end(), {MATH});
      table.insert(table.end(), {a, b});
      table.resize(expected.size());
    }
  }
  const unsigned side = arguments.size(), width = table.size() / side / side;
  const CUdeviceptr address = upload(table);
  ASSERT_EQ(run(kernel, {side, side}, address), "");
  const std::vector<T> found = download<T>(address, table.size());
  for (std::size_t index = 0; index < found.size(); ++index) {
    const T want = expected[index], got = found[index];
    const T tolerance = 4 * std::numeric_limits<T>::epsilon() * std::abs(want) + std::numeric_limits<T>::min();
    ASSERT_TRUE(std::isnan(want)   ? std::isnan(got)
                : std::isinf(want) ? got == want
                                   : std::abs(got - want) <= tolerance)
        << kernel << " function " << index % width << " of " << table[index / width * width] << " and "
        << table[index / width * width + 1] << " is " << got << ", not " << want;
  }
}

TEST_F(Simulator, MathAgreesWithTheHost) {
  compile("#define MATH " TEXT(MATH) R"(
    template <class T> __device__ void all(T* x) {
      x += (blockIdx.x * blockDim.x + threadIdx.x) * 15;
      const T a = x[0], b = x[1], results[] = {MATH};
      for (int k = 0; k < 15; ++k) x[k] = results[k];
    }
    KERNEL floats(float* x, int) { all(x); }
    KERNEL doubles(double* x, int) { all(x); })");
  check_math<float>("floats");
  check_math<double>("doubles");
}

TEST_F(Simulator, IntegersAgreeWithTheHostAndConversionsSaturate) {
  compile("#define INTEGERS " TEXT(INTEGERS) R"(
    using Count = long long;
    KERNEL integers(Count* x, int) {
      x += threadIdx.x * 16;
      const Count a = x[0], b = x[1], results[] = {INTEGERS};
      for (int k = 0; k < 16; ++k) x[k] = results[k];
    }
    KERNEL convert(double* x, int) {
      x += threadIdx.x * 3;
      const float a = x[0];
      x[0] = int(a), x[1] = unsigned(a), x[2] = Count(a);
    })");
  const auto __umulhi = [](unsigned a, unsigned b) { return Count(std::uint64_t{a} * b >> 32); };
  const auto __ffs = [](int a) { return __builtin_ffs(a); };
  const Count arguments[] = {1, -1, 40, -77, 1LL << 31, 1LL << 32, 0x7654321089abcdef, -0x123456789abcdef};
  std::vector<Count> table, expected;
  for (const Count a : arguments) {
    for (const Count b : arguments) {
      expected.insert(expected.end(), {INTEGERS});
      table.insert(table.end(), {a, b});
      table.resize(expected.size());
    }
  }
  CUdeviceptr address = upload(table);
  ASSERT_EQ(run("integers", {}, address), "");
  EXPECT_EQ(download<Count>(address, table.size()), expected);

  address = upload<double>({-2.7, 0, 0, 1e30, 0, 0, NAN, 0, 0});
  ASSERT_EQ(run("convert", {1, 3}, address), "");
  EXPECT_EQ(download<double>(address, 9),
            (std::vector<double>{-2, 0, -2, 0x1p31 - 1, 0x1p32 - 1, 0x1p63, 0, 0, -0x1p63}));
}

TEST_F(Simulator, CanRefuseKernelsThatSpill) {
  setenv("GYRE_SIMULATED_STACK_BYTES", "128", 1);
  // A block of 1,024 threads has 64 registers for each.
  for (const int threads : {64, 1024}) {
    compile("KERNEL __launch_bounds__(" + std::to_string(threads) + R"(, 1) hold(volatile int* x, int) {
      int held[100];
      _Pragma("unroll") for (int k = 0; k < 100; ++k) held[k] = x[k];
      _Pragma("unroll") for (int k = 0; k < 100; ++k) x[k] = held[99 - k];
    })");
    const std::string error = run("hold", {1, 1}, upload(std::vector<int>(100)));
    EXPECT_TRUE(threads == 64 ? error.empty() : error.find("stack frame") != std::string::npos) << error;
  }
  unsetenv("GYRE_SIMULATED_STACK_BYTES");
}

constexpr const char* kPrelude = R"(
  #define t int(threadIdx.x)
  #define other (blockIdx.x ^ 1)
  __shared__ int s[64];
  extern __shared__ float4 dynamic[];
  #define dynamic_ints ((int*)dynamic)
  __device__ void bar(int id, int count) { asm volatile("barrier.sync %0, %1;" ::"r"(id), "r"(count) : "memory"); }
  __device__ void arrive() { asm volatile("barrier.cluster.arrive.release.aligned;" ::: "memory"); }
  __device__ void relaxed() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
  __device__ void wait() { asm volatile("barrier.cluster.wait.acquire.aligned;" ::: "memory"); }
  __device__ void meet() { arrive(); wait(); }
  __device__ void send(int* to, int rank, int value) {
    asm volatile("{.reg .u32 a; mapa.shared::cluster.u32 a, %0, %1; st.shared::cluster.u32 [a], %2;}"
                 ::"r"(unsigned(__cvta_generic_to_shared(to))), "r"(rank), "r"(value) : "memory");
  }
)";

// `body` has the fault if `bad` is 1. Otherwise it leaves `first` in x[0], of 128 ints that start as 0, 1, 2...
struct Planted {
  const char *fault, *body;
  int first;
  Shape shape;
};

const Planted kPlanted[] = {
    {"out of bounds", "x[t] = x[t + 64 + bad];", 64},
    {"of shared memory", "((float4*)dynamic)[t + bad].x = 1;", 0, {.shared = 1024}},
    {"of local memory", "int a[9]; for (int k = 0; k < 9; ++k) a[k] = x[64 + k]; x[t] = a[8 + 99 * bad];", 72},
    {"misaligned", "((int2*)x)[0] = *(int2*)(x + 2 + bad);", 2, {1, 1}},
    {"nobody wrote", "if (t >= bad) s[t] = 5; __syncthreads(); x[t] = s[63 - t];", 5},
    {"nobody wrote",
     "if (t < 3 - bad) dynamic_ints[t] = t + 1; __syncthreads(); x[t] = dynamic_ints[0] + dynamic_ints[1] + "
     "dynamic_ints[2];",
     6,
     {.shared = 16}},
    {"race on shared", "s[t] = t; __syncwarp(); if (!bad) __syncthreads(); x[t] = s[t % 32 ^ 1];", 1},
    {"race on shared", "s[t] = t; __syncthreads(); x[t] = s[9]; if (!bad) __syncthreads(); s[t] = -1;", 9},
    {"race on shared", "s[t] = t; x[t] = __shfl_xor_sync(~0u, t, 2); if (!bad) __syncwarp(); x[t] += s[t ^ 1];", 3},
    {"race on shared", "s[t] = t; bar(1 + t / 32, 32); x[t] = s[bad ? t % 32 : t ^ 7];", 7},
    {"race on global", "x[0] = 4 + bad * t;", 4},
    {"by another block", "x[t] = 4 + bad * blockIdx.x;", 4, {2}},
    {"race on global", "atomicMax(x, t); atomicMin(x + 1, -t); atomicCAS(x + 2, 2, t); if (bad) x[t + 64] = x[0];", 63},
    {"non-coherent", "x[t] = 3; __syncthreads(); x[t + 64] = bad ? __ldg(x) : 0;", 3},
    {"deadlock", "bar(1, 64 + 32 * bad);", 0},
    {"deadlock", "if (!bad) arrive(); wait();", 0},
    {"multiple of 32", "bar(1, 64 - bad);", 0},
    {"still be in use", "bar(bad ? 1 : 1 + t / 32, 32);", 0},
    {"diverges",
     R"(if (t < 64 - bad) { asm volatile("bar.sync 1;"); x[t] = 2; } else asm volatile("bar.sync 1, 64;");)", 2},
    {"part of the block", R"(if (t < 32) { if (bad) asm volatile("bar.sync 1, 32;"); else bar(1, 32); })", 0},
    {"part of the block", R"(if (t < 32 * bad) asm volatile("bar.sync 1;"); else asm volatile("bar.sync 1, 64;");)", 0},
    {"has exited", "if (t < 8 - bad) x[t] = __shfl_sync(0xff, t, 5, 8);", 5},
    {"lacks the calling lane", "if (t < 8 + bad) x[t] = __ballot_sync(0xff, t % 2);", 0xaa},
    {"its mask",
     "int v = t; for (int k = 0; k <= t / 8; ++k) v += __shfl_xor_sync(0xffu << (t & 24), v, 4 << bad); x[63 - t] = v;",
     (63 + 59) << 7},
    {"may not have started",
     "if (!bad) meet(); send(s + t, other, other + 6); meet(); if (other) x[t] = s[t] - 5;",
     1,
     {2, 64, 2}},
    {"may have exited", "meet(); send(s + t, other, t); if (!bad) meet();", 0, {2, 64, 2}},
    {"race on shared",
     "meet(); send(s + t, other, other + 6); if (bad) relaxed(); else arrive(); wait(); x[blockIdx.x] = s[3];",
     6,
     {2, 64, 2}},
    {"race on shared",
     "s[t] = 1; meet(); x[64 * blockIdx.x + t] = s[t]; if (!bad) meet(); send(s + t, other, 2); meet();",
     1,
     {2, 64, 2}},
};

TEST_F(Simulator, CatchesEachPlantedFaultAndPassesItsTwin) {
  std::string source = kPrelude;
  const auto name = [](const Planted& planted) { return "k" + std::to_string(&planted - kPlanted); };
  for (const Planted& planted : kPlanted) {
    source += "KERNEL " + name(planted) + "(int* x, int bad) {" + planted.body + "}\n";
  }
  compile(source);
  std::vector<int> values(128);
  for (int index = 0; index < 128; ++index) values[index] = index;
  for (const Planted& planted : kPlanted) {
    SCOPED_TRACE(planted.body);
    const std::string error = run(name(planted).c_str(), planted.shape, upload(values), 1);
    FAILS(error, planted.fault);
    FAILS(error, "PTX line");
    const CUdeviceptr address = upload(values);
    EXPECT_EQ(run(name(planted).c_str(), planted.shape, address, 0), "");
    EXPECT_EQ(download<int>(address, 1)[0], planted.first);
  }
}

constexpr const char* kAdd =
    "KERNEL __launch_bounds__(64) add(int* x, int n) { if (!blockIdx.x) x[threadIdx.x] += n; }";

TEST_F(Simulator, RefusesBadLaunchesAndMemory) {
  compile(std::string(kAdd) + "KERNEL timer(long long* x, int) { *x = clock64(); } KERNEL unbounded(int*, int) {}");
  CUdeviceptr x = upload(std::vector<int>(64)), fresh = 0;
  FAILS(run("timer", {}, x), "does not support %clock64");
  FAILS(run("unbounded", {1, 512}, x), "more threads");
  FAILS(run("add", {0}, x), "grid has size 0");
  FAILS(run("add", {1, 65}, x), "more threads");
  FAILS(run("add", {3, 64, 2}, x), "divisible");
  FAILS(run("add", {16, 64, 16}, x), "at most 8");
  FAILS(run("add", {.shared = 50000}, x), "more shared memory");
  OK(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
  OK(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 50000));
  EXPECT_EQ(run("add", {16, 64, 16, 50000}, x), "");

  FAILS(text_of(cuMemAlloc(&fresh, 0)), "0 bytes");
  EXPECT_EQ(cuMemAlloc(&fresh, 1ULL << 40), CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemAlloc(&fresh, 256));
  FAILS(run("add", {}, fresh), "nobody wrote");
  OK(cuMemFree(fresh));
  FAILS(run("add", {}, fresh), "freed");

  push(1);
  OK(cuMemAlloc(&fresh, 256));
  FAILS(launch("add", {}, fresh), "another device");
  OK(cuCtxPopCurrent(nullptr));
  FAILS(run("add", {}, fresh), "is on device 1");
  OK(cuCtxPopCurrent(nullptr));
  EXPECT_EQ(cuMemAlloc(&fresh, 4), CUDA_ERROR_INVALID_CONTEXT);
  push(0);
}

TEST_F(Simulator, DefersWorkAndReplaysGraphs) {
  compile(kAdd);
  const CUdeviceptr x = upload<int>({0});
  int* pinned = nullptr;
  OK(cuMemAllocHost(reinterpret_cast<void**>(&pinned), 8));
  pinned[0] = pinned[1] = 1;
  OK(cuMemcpyHtoDAsync(x, pinned, 4, stream));
  pinned[0] = 100;

  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  const Count launches = gyre_simulator_count("launches");
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  EXPECT_EQ(launch("add", {1, 1}, x, 7), "");
  OK(cuStreamEndCapture(stream, &graph));
  OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  OK(cuGraphDestroy(graph));
  OK(cuGraphLaunch(executable, stream));
  OK(cuGraphLaunch(executable, stream));
  OK(cuGraphExecDestroy(executable));
  OK(cuMemcpyDtoHAsync(pinned + 1, x, 4, stream));
  EXPECT_EQ(pinned[1], 1);
  OK(cuStreamSynchronize(stream));
  EXPECT_EQ(pinned[1], 114);
  EXPECT_EQ(gyre_simulator_count("launches"), launches);
  OK(cuMemFreeHost(pinned));

  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  EXPECT_EQ(cuMemFree(x), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(Simulator, MultipliesMatrices) {
  cublasHandle_t handle = nullptr;
  ASSERT_EQ(cublasCreate(&handle), CUBLAS_STATUS_SUCCESS);
  ASSERT_EQ(cublasSetStream(handle, stream), CUBLAS_STATUS_SUCCESS);
  const CUdeviceptr a = upload<float>({1, 2, 3, 4, 5, 6}), b = upload<float>({1 + 0x1p-12, 0, 10, 0, 1, 0});
  CUdeviceptr c = 0;
  OK(cuMemAlloc(&c, 16));
  const auto pointer = [](CUdeviceptr address) { return std::bit_cast<void*>(address); };
  const auto multiply = [&](cublasOperation_t op, int leading, float beta, CUdeviceptr out, bool tf32 = true) {
    const float alpha = 2;
    const cublasStatus_t status =
        cublasGemmStridedBatchedEx_64(handle, op, CUBLAS_OP_N, 2, 1, 3, &alpha, pointer(a), CUDA_R_32F, leading, 0,
                                      pointer(b), CUDA_R_32F, 3, 3, &beta, pointer(out), CUDA_R_32F, 2, 2, 2,
                                      tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    return status ? cublasGetStatusString(status) : text_of(cuStreamSynchronize(stream));
  };
  FAILS(multiply(CUBLAS_OP_T, 2, 0, c), "leading dimension");
  FAILS(multiply(CUBLAS_OP_N, 3, 0, c), "out of bounds");
  FAILS(multiply(CUBLAS_OP_N, 2, 1, c), "nobody wrote");
  FAILS(multiply(CUBLAS_OP_N, 2, 0, a), "overlaps");
  EXPECT_EQ(multiply(CUBLAS_OP_N, 2, 0, c), "");
  EXPECT_EQ(download<float>(c, 4), (std::vector<float>{102, 124, 6, 8}));
  EXPECT_EQ(multiply(CUBLAS_OP_T, 3, -1, c, false), "");
  EXPECT_EQ(download<float>(c, 4), (std::vector<float>{-40 + 0x1p-11, 4 + 0x1p-9, -2, 2}));
}

}  // namespace
