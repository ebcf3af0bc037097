# The CPU device. gfx906.yaml teaches the format; `kerndial kernels --arch cpu` lists the kernels.
#
# A kernel whose instructions this processor lacks is passed over, so each choice names AVX-512 first and then
# AVX2. What is left goes to `generic`, which is plain C. `compute_units` is the number of threads.
schema: 1
arch: cpu
ops:
  gemm_i8:
    - when: {m: 1}
      use: avx512_vnni_gemv
    - use: amx # if Linux lets the process use it; see docs/cpu.md
    # With VNNI, i8 weights without block scales are used as they lie, unless b is the much smaller operand.
    - when: {m: {min: 256}, n: {max: 128}}
      use: avx512_vnni_tiled
    - use: avx512_vnni_broadcast
    - when: {m: {max: 4}}
      use: avx512_vnni_gemv
    - use: avx512_vnni_tiled
    # Without it: with few rows the time goes into reading the weights; with more, repacking them pays.
    - when: {m: {max: 16}, scales: row, weights: i8}
      use: avx512_gemv
    - when: {m: {max: 4}}
      use: avx512_gemv
    - when: {scales: 32, weights: i4} # nibbles cannot saturate, so they need no folding
      use: avx512_tiled
    - use: avx512_folded
    - use: avx512_tiled
    # AVX2's gemv passes over a for every four rows of b, so it takes more rows where a stays in cache.
    - when: {m: {max: 16}, k: {max: 5120}, scales: row, weights: i8}
      use: avx2_gemv
    - when: {m: {max: 12}, k: {max: 8192}, scales: row, weights: i8}
      use: avx2_gemv
    - when: {m: {max: 9}, scales: row}
      use: avx2_gemv
    - when: {m: {max: 4}}
      use: avx2_gemv
    - when: {scales: 32, weights: i4}
      use: avx2_tiled
    - use: avx2_folded
    - use: avx2_tiled

  # gemv unpacks the weights again for every 16 rows; tiled does so once, but then has to transpose them.
  gemm_quant:
    - when: {m: {max: 16}}
      use: avx512_vnni_gemv
    - use: avx512_vnni_tiled
    - when: {m: {min: 9}, format: q8_0}
      use: avx512_folded
    - when: {m: {max: 16}}
      use: avx512_gemv
    - use: avx512_tiled
    - when: {m: {min: 9}, format: q8_0}
      use: avx2_folded
    - when: {m: {max: 16}}
      use: avx2_gemv
    - use: avx2_tiled

  # A `_split` kernel shares each long row between threads. For softmax that costs a second exponential, which
  # a row too long for a thread's scratch pays anyway.
  softmax:
    - when: {rows: {max: 2}, cols: {min: 32768}, compute_units: {min: 4}}
      use: avx512_split
    - when: {cols: {min: 163841}}
      use: avx512_split
    - use: avx512
    - when: {rows: {max: 2}, cols: {min: 32768}, compute_units: {min: 4}}
      use: avx2_split
    - when: {cols: {min: 163841}}
      use: avx2_split
    - use: avx2

  softmax_backward:
    - when: {rows: {max: 8}}
      use: avx512_split
    - use: avx512
    - when: {rows: {max: 8}}
      use: avx2_split
    - use: avx2

  reduce:
    - when: {rows: {max: 32}}
      use: avx512_split
    - use: avx512
    - when: {rows: {max: 32}}
      use: avx2_split
    - use: avx2

  gelu:
    - use: avx512
    - use: avx2

  gelu_backward:
    - use: avx512
    - use: avx2

  quantize:
    - use: avx512_blocks
    - when: {per: tensor}
      use: avx512_split
    - use: avx512
    - use: avx2_blocks
    - when: {per: tensor}
      use: avx2_split
    - use: avx2

  norm:
    - use: avx512
    - use: avx2

  causal_conv:
    - use: avx512
    - use: avx2

  recurrence:
    - use: avx512
    - use: avx2

  elementwise:
    - use: avx512
    - use: avx2

  rope:
    - use: avx512
    - use: avx2

  gather:
    - use: avx512
    - use: avx2

  gather_quant:
    - use: avx512
    - use: avx2

  scatter:
    - use: avx512
    - use: avx2

  gemm_float:
    - use: avx512
    - use: avx2

  rope_append:
    - use: avx512
    - use: avx2

  attention:
    # Too few rows to fill a vector with, or too few tiles for the threads.
    - {when: {m: {max: 4}}, use: avx512_decode}
    - {when: {m: {max: 4}}, use: avx2_decode}
    - {when: {m: {max: 16}, group: {max: 2}}, use: avx512_decode}
    - use: avx512
    - use: avx2

  # m counts tokens, of which an expert gets a share.
  gemm_experts:
    - when: {m: {max: 128}}
      use: avx512_vnni_gemv
    - use: avx512_vnni_tiled
    - when: {m: {max: 128}}
      use: avx512_gemv
    - use: avx512_tiled
    - when: {m: {max: 128}}
      use: avx2_gemv
    - use: avx2_tiled

  # llama.cpp's gate and up are fused only where a rule here takes them.
  gemm_glu:
    - when: {m: {max: 128}, experts: {min: 1}}
      use: avx512_vnni_gemv
    - when: {experts: {min: 1}}
      use: avx512_vnni_tiled
    - when: {m: {max: 128}, experts: {min: 1}}
      use: avx512_gemv
    - when: {experts: {min: 1}}
      use: avx512_tiled
    - when: {m: {max: 128}, experts: {min: 1}}
      use: avx2_gemv
    - when: {experts: {min: 1}}
      use: avx2_tiled
