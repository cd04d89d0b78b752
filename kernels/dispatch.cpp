#include "kernels/dispatch.h"

#include "kernels/tables.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) || defined(__arm__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace shears {
namespace {

bool always() { return true; }

[[maybe_unused]] Kernels improve(Kernels kernels, const ByteKernels& better, const char* isa,
                                 const char* name) {
  kernels.isa = isa;
  kernels.name = name;
  kernels.peak_macs = better.peak_macs;
  if (better.multiply_codes[0] != nullptr) kernels.multiply_codes = better.multiply_codes;
  for (size_t type = 0; type < kWeightTypes; ++type) {
    if (better.multiply[type] != nullptr) kernels.multiply[type] = better.multiply[type];
  }
  return kernels;
}

#if defined(__x86_64__)

// The CPU is asked directly, since not every compiler's runtime answers __builtin_cpu_supports.
struct CpuidLeaf {
  explicit CpuidLeaf(unsigned leaf, unsigned subleaf = 0) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }

  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The kinds of registers that the system saves. It needs OSXSAVE.
unsigned enabled_registers() {
  unsigned low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

bool has_avx2() {
  constexpr unsigned kYmmRegisters = 0x06;
  return has_all(CpuidLeaf(1).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) &&
         has_all(enabled_registers(), kYmmRegisters) && has_all(CpuidLeaf(7).ebx, bit_AVX2);
}

bool has_avx512() {
  constexpr unsigned kZmmRegisters = 0xe0;
  return has_avx2() && has_all(enabled_registers(), kZmmRegisters) &&
         has_all(CpuidLeaf(7).ebx,
                 bit_AVX512F | bit_AVX512CD | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
}

bool has_avx512_vnni() { return has_avx512() && has_all(CpuidLeaf(7).ecx, bit_AVX512VNNI); }

bool has_avx_vnni() {
  constexpr unsigned kAvxVnniBit = 1U << 4;
  return has_avx2() && has_all(CpuidLeaf(7, 1).eax, kAvxVnniBit);
}

std::span<const KernelChoice> choices() {
  static const Kernels avx512_vnni =
      improve(kAvx512BwKernels, kAvx512VnniKernels, "avx512", "avx512vnni");
  static const Kernels avx_vnni = improve(kAvx2Kernels, kAvxVnniKernels, "avxvnni", "avxvnni");
  static constexpr KernelChoice kChoices[] = {{&avx512_vnni, has_avx512_vnni},
                                              {&kAvx512BwKernels, has_avx512},
                                              {&avx_vnni, has_avx_vnni},
                                              {&kAvx2Kernels, has_avx2},
                                              {&kScalarKernels, always}};
  return kChoices;
}

#elif defined(__aarch64__)

// HWCAP_ASIMDDP and HWCAP2_I8MM, which the older headers of vendors' toolchains lack.
constexpr unsigned long kDotprodBit = 1UL << 20;
constexpr unsigned long kI8mmBit = 1UL << 13;

// Linux reports only what all cores have.
bool has_dotprod() { return (getauxval(AT_HWCAP) & kDotprodBit) != 0; }
bool has_i8mm() { return has_dotprod() && (getauxval(AT_HWCAP2) & kI8mmBit) != 0; }

std::span<const KernelChoice> choices() {
  static const Kernels dotprod = improve(kNeonKernels, kDotprodKernels, "dotprod", "dotprod");
  static const Kernels i8mm = improve(dotprod, kI8mmKernels, "i8mm", "i8mm");
  static constexpr KernelChoice kChoices[] = {{&i8mm, has_i8mm},
                                              {&dotprod, has_dotprod},
                                              {&kNeonKernels, always},
                                              {&kScalarKernels, always}};
  return kChoices;
}

#elif defined(__arm__)

bool has_neon() {
  constexpr unsigned long kFeatures = HWCAP_NEON | HWCAP_VFPv4;
  return (getauxval(AT_HWCAP) & kFeatures) == kFeatures;
}

std::span<const KernelChoice> choices() {
  static constexpr KernelChoice kChoices[] = {{&kNeonKernels, has_neon}, {&kScalarKernels, always}};
  return kChoices;
}

#else

std::span<const KernelChoice> choices() {
  static constexpr KernelChoice kChoice = {&kScalarKernels, always};
  return {&kChoice, 1};
}

#endif

}  // namespace

std::span<const KernelChoice> built_kernels() { return choices(); }

const Kernels* find_kernels(std::string_view isa) {
  for (const auto& [kernels, runs_here] : choices()) {
    if ((isa.empty() || isa == kernels->isa || isa == kernels->name) && runs_here()) return kernels;
  }
  return nullptr;
}

}  // namespace shears
