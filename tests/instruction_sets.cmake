# Runs the tests that promise equal bits again under each older instruction set of this processor.
# Their ordinary run covers its newest. DNNL_MAX_CPU_ISA limits oneDNN's code and Flotilla's alike.
set(same_bits_tests
    BatchInvariantProduct.*
    Fusion.ChangesNoBit*
    Predict.APredictorGivesTheCommandsBits*
    *SameAnswer.TheBitsDoNotDepend*
    FleetCheckpoints.AnyModelGoesOnWithTheSameBits*
    LocalCluster.TheModelIsTheSameBytes*)
list(JOIN same_bits_tests ":" same_bits_filter)

# The names are oneDNN's, and the flags are those of /proc/cpuinfo.
set(names SSE41 AVX AVX2 AVX512_CORE AVX512_CORE_BF16 AVX512_CORE_AMX)
set(flags sse4_1 avx avx2 avx512bw avx512_bf16 amx_bf16)
file(STRINGS /proc/cpuinfo processor_flags REGEX "^flags" LIMIT_COUNT 1)
set(older_sets "")
foreach(name flag IN ZIP_LISTS names flags)
  if("${processor_flags} " MATCHES " ${flag} ")
    list(APPEND older_sets ${name})
  endif()
endforeach()
list(POP_BACK older_sets)

foreach(name IN LISTS older_sets)
  gtest_discover_tests(flotilla_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       TEST_PREFIX ${name}. TEST_FILTER ${same_bits_filter}
                       PROPERTIES TIMEOUT ${timeout} ENVIRONMENT DNNL_MAX_CPU_ISA=${name})
endforeach()
