# Which kernel runs each call on gfx908: Instinct MI100.
#
# The rules come from the simulator's counts (docs/amd.md). They were not timed on a card; `kerndial tune` does
# that. gfx906.yaml explains the format.
schema: 1
arch: gfx908
ops:
  # mfma_ kernels run on the matrix cores, and dl_ kernels on dot4. Either may take the other's place in a rule.
  gemm_i8:
    # Decode is bound by memory, and this kernel reads each weight once.
    - when: {m: {max: 8}}
      use: dl_gemv

    # Scales per block of 32. Few tiles would leave most of the 120 compute units idle, hence split_k.
    - when: {scales: 32, m: {max: 32}, n: {max: 8192}, k: {min: 2048}}
      use: mfma_32x64_b32
      params: {split_k: 4}
    - when: {scales: 32, m: {max: 32}}
      use: mfma_32x64_b32
    - when: {scales: 32, m: {max: 128}, n: {max: 8192}, k: {min: 2048}}
      use: mfma_64x64_b32
      params: {split_k: 2}
    - when: {scales: 32, m: {max: 64}}
      use: mfma_64x64_b32
    - when: {scales: 32, m: {max: 256}, n: {max: 8192}}
      use: mfma_64x64_b32
    - when: {scales: 32, m: {max: 1024}, n: {max: 2048}}
      use: mfma_64x64_b32
    - when: {scales: 32, k: {max: 20480}}
      use: mfma_128x128_b32
    # A longer K must be split, which keeps the rounding error of its many blocks within the bound.
    - when: {scales: 32, k: {max: 40960}}
      use: mfma_128x128_b32
      params: {split_k: 2}
    - when: {scales: 32}
      use: mfma_128x128_b32
      params: {split_k: 8}

    # Scales per row. The largest tile that still gives every unit a workgroup reads the least.
    - when: {m: {max: 32}, n: {max: 8192}, k: {min: 2048}}
      use: mfma_32x64
      params: {split_k: 4}
    - when: {m: {max: 32}}
      use: mfma_32x64
    - when: {m: {max: 128}, n: {max: 8192}, k: {min: 2048}}
      use: mfma_64x64
      params: {split_k: 2}
    - when: {m: {max: 64}}
      use: mfma_64x64
    - when: {m: {max: 256}, n: {max: 8192}}
      use: mfma_64x64
    - when: {m: {max: 1024}, n: {max: 2048}}
      use: mfma_64x64
    - use: mfma_128x128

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
    # The same for short rows, of which these are too few to fill the card at 32 values a thread.
    - when: {rows: {max: 2048}, cols: {max: 512}}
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
      params: {fill: 512}
    - use: strided
  gelu:
    # Decode: one element a thread puts more compute units on the few there are.
    - when: {dtype: f32, rows: {max: 8}, cols: {max: 16384}}
      use: strided
    # On 16-bit data the arithmetic takes as long as the memory, and a larger share a thread trims it.
    - when: {dtype: [f16, bf16], gate: none, rows: {min: 64}}
      use: packed_32
    - use: packed_16
    - use: strided
  gelu_backward:
    - use: packed_16
    - use: strided
  quantize:
    - when: {given: yes, per: [row, tensor]}
      use: stream
    # Blocks of 32 from f32, in the fewest instructions.
    - use: blocks
    - when: {per: 32, dtype: [f16, bf16], rows: {min: 512}}
      use: resident_32
      params: {team: 2}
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
    - when: {m: {max: 16}, k: {max: 128}}
      use: dot_8
    - when: {m: {max: 16}, k: {max: 512}}
      use: dot_32
    - when: {m: {max: 1}, n: {min: 1024}}
      use: dot_1x4
    - when: {m: {max: 16}, n: {min: 2048}}
      use: dot_4x8
    - when: {m: {max: 16}}
      use: dot_256
    # A router has too few columns to fill the card with tiles.
    - when: {m: {max: 1024}, n: {max: 512}, batch: 1}
      use: dot_32
    - when: {m: {max: 4096}, n: {max: 128}, batch: 1}
      use: dot_32
    - use: mfma_64x128

  gemm_quant:
    - when: {m: {max: 8}}
      use: dl_gemv
    - when: {m: {max: 64}, n: {max: 8192}, k: {min: 2048}}
      use: mfma_32x64
      params: {split_k: 4}
    - when: {m: {max: 96}}
      use: mfma_32x64
    - use: mfma_128x64

  # m counts queries and n keys. `fill` splits the keys among workgroups where heads and queries are too few.
  attention:
    - when: {m: {max: 8}}
      use: mfma_decode
      params: {fill: 3}
    - when: {n: {min: 1024}}
      use: mfma_prefill
      params: {fill: 2}
    - use: mfma_prefill
    # Heads over 256 wide, and calls that bring no workspace.
    - use: mfma_decode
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
    # Each expert gets enough tokens for a taller tile.
    - when: {m: {min: 256}, experts: {min: 1, max: 16}}
      use: mfma_64x128
    - when: {m: {min: 1024}, experts: {min: 1, max: 128}}
      use: mfma_64x128
    - use: mfma_32x64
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
    # Each expert gets enough tokens for a taller tile.
    - when: {m: {min: 256}, experts: {min: 1, max: 16}}
      use: mfma_64x128
    - when: {m: {min: 1024}, experts: {min: 1, max: 128}}
      use: mfma_64x128
    - when: {m: {min: 9}, experts: {min: 1, max: 63}}
      use: mfma_32x64
    - when: {m: {min: 33}, experts: {min: 64}}
      use: mfma_32x64
