# Which kernel runs each call on sm_80, and on sm_86, sm_87 and sm_89: NVIDIA Ampere and Ada.
# The rules follow those of sm_90, and were not timed on these cards. gfx906.yaml explains the format.
schema: 1
arch: sm_80
ops:
  gemm_i8:
    # For a token or a few, dot products keep up with memory and start sooner than the tensor cores.
    - when: {m: {max: 8}}
      use: dl_gemv
    - when: {m: {max: 32}}
      use: mma_decode
    - when: {m: {max: 256}}
      use: mma_64x64
    - use: mma_128x128
    # What the tensor-core kernels decline: u8, a zero point without b_sum, unaligned rows, a very long K.
    - when: {m: {max: 16}}
      use: dl_gemv
    - use: dl_128x128
    - when: {scales: 32}
      use: dl_128x64_b32
      params: {split_k: 8}

  # A row in registers is read from memory once. These kernels take dense rows on the last axis, and pass
  # the call on if the row is too long for them.
  softmax:
    # Many short rows, along any axis, pass through shared memory.
    - when: {rows: {min: 16384}, cols: {max: 32}}
      use: staged
    - when: {rows: {min: 16384}, cols: {max: 128}, layout: dense}
      use: staged
    - when: {inner: {min: 16384}, cols: {max: 32}}
      use: staged
    # Few rows, as in decode: many threads a row shorten the wait.
    - when: {rows: {max: 256}}
      use: resident_8
    # Just above a power of two, nearly half of resident_32's lanes would stay idle.
    - when: {cols: {min: 1032, max: 1280}}
      use: resident_40
    - when: {cols: {min: 2056, max: 2560}}
      use: resident_40
    - when: {cols: {min: 4104, max: 5120}}
      use: resident_40
    - when: {cols: {min: 8200, max: 10240}}
      use: resident_40
    - use: resident_32
    - use: resident_64
    # Longer rows are read twice, and split among compute units when they are few.
    - use: stream
    - use: strided
  softmax_backward:
    - when: {cols: {min: 16}}
      use: stream
    - use: strided
  reduce:
    # Many short rows, along any axis, pass through shared memory.
    - when: {rows: {min: 16384}, cols: {max: 64}}
      use: staged
    - when: {rows: {min: 16384}, cols: {max: 128}, layout: dense}
      use: staged
    - when: {inner: {min: 16384}, cols: {max: 16}}
      use: staged
    # One wave a row needs no barrier.
    - when: {cols: {min: 16}}
      use: stream
      params: {team: 64}
    - when: {inner: {min: 4}}
      use: columns
    - use: strided
  gelu:
    - use: packed_16
    - use: strided
  gelu_backward:
    - use: packed_16
    - use: strided
  quantize:
    - when: {given: yes, per: [row, tensor]}
      use: stream
    - when: {per: 32}
      use: resident_8
    - when: {rows: {max: 256}}
      use: resident_8
    - use: resident_32
    - use: stream
    - use: strided

  # The rest of a transformer layer, as llama.cpp calls it. rope has only its generic kernel.
  norm:
    - use: resident_8
    - use: resident_16

  causal_conv:
    - use: window

  # The first whose registers hold k. Mamba 1 has one row to a head, which leaves a chunk nothing to share.
  recurrence:
    - when: {v: {min: 8}}
      use: chunked_64
    - when: {v: {min: 8}}
      use: chunked_128
    - when: {v: {min: 8}}
      use: chunked_256
    - when: {k: 16}
      use: selective_16
    - use: direct_64

  elementwise:
    - use: packed_8

  gather:
    - use: packed_8

  scatter:
    - use: packed_8

  # Attention's two products. In decode, m is the heads that share a key, and the context is n or k.
  gemm_float:
    - when: {m: {min: 5, max: 16}, k: {max: 256}}
      use: mma_decode_4
    - when: {m: {min: 5, max: 32}, n: {min: 8192}}
      use: mma_decode_4
    - when: {m: {min: 17, max: 128}, n: {max: 256}, k: {max: 256}}
      use: mma_decode_4
    - when: {m: {min: 33, max: 128}, n: {max: 256}, k: {min: 257}}
      use: mma_decode_4
    - when: {m: {min: 5, max: 64}, n: {max: 8191}, k: {min: 257}}
      use: mma_decode_16
    - when: {m: {min: 17}}
      use: mma_64x128
    # Up to 4 rows, and what the tensor-core kernels decline.
    - when: {m: {max: 16}, k: {max: 128}}
      use: dot_8
    - when: {m: {max: 16}, k: {max: 512}}
      use: dot_32
    - when: {m: {max: 1}, n: {min: 8192}}
      use: dot_1x4
    - when: {m: {max: 4}, n: {min: 2048, max: 8191}}
      use: dot_4x8
    - when: {m: {max: 16}, n: {min: 2048}}
      use: dot_32
    - when: {m: {max: 16}}
      use: dot_256
    # A router has too few columns to fill the card with tiles.
    - when: {m: {max: 1024}, n: {max: 512}, batch: 1}
      use: dot_32
    - when: {m: {max: 4096}, n: {max: 128}, batch: 1}
      use: dot_32
    - use: tiled_64x128

  gemm_quant:
    - when: {m: {max: 2}}
      use: dl_gemv
    # Few rows of weights, as for K and V, make too few warps on the tensor cores.
    - when: {m: {max: 4}, n: {max: 2048}}
      use: dl_gemv
    # With 32 rows to a warp, shared memory lets few warps share out K, so it takes many rows to fill the card.
    - when: {m: {max: 16}, n: {min: 8192}}
      use: mma_gemv_32
    - when: {m: {max: 16}}
      use: mma_gemv_16
    # split_k keeps the SMs busy while there are few tiles.
    - when: {m: {max: 32}, n: {max: 8192}}
      use: mma_32x64
      params: {split_k: 8}
    - when: {m: {max: 32}}
      use: mma_32x64
      params: {split_k: 4}
    - when: {m: {max: 128}, n: {max: 2048}}
      use: mma_64x64
      params: {split_k: 4}
    - when: {m: {max: 64}}
      use: mma_64x64
      params: {split_k: 2}
    - when: {m: {max: 128}, n: {max: 8192}}
      use: mma_128x128
      params: {split_k: 4}
    - when: {m: {max: 256}, n: {max: 4096}}
      use: mma_128x128
      params: {split_k: 2}
    - when: {m: {max: 512}, n: {max: 1024}, batch: 1}
      use: mma_128x128
      params: {split_k: 4}
    - when: {m: {max: 512}, n: {max: 1024}}
      use: mma_128x128
      params: {split_k: 2}
    - use: mma_128x128

  # m counts queries and n keys. `fill` splits the keys among workgroups where heads and queries are too few.
  attention:
    - when: {m: {max: 32}, n: {max: 256}}
      use: mma_decode
    - when: {m: {max: 8}, group: {max: 16}}
      use: mma_decode
      params: {fill: 1}
    - use: mma_prefill
      params: {fill: 2}
    - use: mma_prefill
    # A cache or a mask of the types that those decline.
    - use: fma
      params: {fill: 2}
    - use: fma

  sort:
    - use: rank

  # A layer with experts. m counts tokens: a few each run their own GEMVs, and many are sorted by expert for tiles.
  gemm_experts:
    - when: {m: {max: 8}}
      use: dl_gemv
    - when: {m: {max: 32}, experts: {min: 64}}
      use: dl_gemv
    - use: mma_64x128
    - use: float_64x128
    - use: dl_gemv

  # llama.cpp's gate and up are fused only where a rule here takes them.
  gemm_glu:
    - when: {m: 1}
      use: dl_gemv
    - when: {m: {max: 8}, experts: {min: 1}}
      use: dl_gemv
    - when: {m: {max: 32}, experts: {min: 64}}
      use: dl_gemv
    - when: {m: {min: 9}, experts: {min: 1, max: 63}}
      use: mma_64x128
    - when: {m: {min: 33}, experts: {min: 64}}
      use: mma_64x128
