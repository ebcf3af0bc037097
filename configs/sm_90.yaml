# Which kernel runs each call on sm_90: NVIDIA H100 and H200. The rules were timed on an H100.
# gfx906.yaml explains the format.
schema: 1
arch: sm_90
ops:
  gemm_i8:
    # For a few tokens, dot products start sooner than the tensor cores, which catch up where n is large.
    - when: {m: 1, k: {min: 2048}, scales: row}
      use: dl_gemv
    - when: {m: {max: 4}, n: {max: 4096}, k: {max: 5120}, scales: row}
      use: dl_gemv
    - when: {m: {max: 8}, n: {max: 2048}, k: {max: 2048}, scales: row}
      use: dl_gemv
    - when: {m: {min: 2, max: 4}, k: {min: 8192}, scales: 32}
      use: wgmma_decode_b32
    - when: {m: {max: 4}, n: {max: 5120}, scales: 32}
      use: dl_gemv
    # These choose their own tiles. Stream-K needs a workspace.
    - when: {m: {max: 64}}
      use: wgmma_decode
      params: {stream_k: 1}
    - use: wgmma_prefill
      params: {stream_k: 1}
    - use: wgmma_prefill
    - when: {m: {max: 96}}
      use: wgmma_decode_b32
    - use: wgmma_prefill_b32
    # 4-bit weights and batches.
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

  # A row in the registers of a workgroup or a cluster is read once. These kernels take dense rows on the last
  # axis, and pass the call on if the row is too long for them.
  softmax:
    # Few rows, as in decode: many threads a row shorten the wait.
    - when: {rows: {max: 256}}
      use: resident_8
    - when: {inner: 1, cols: {min: 2000000}}
      use: staged_stream
      params: {threads: 128, fill: 768}
    - when: {rows: {max: 2}, cols: {min: 131080}}
      use: stream
    - when: {rows: {max: 32}, cols: {min: 4097}}
      use: cluster_32
      params: {threads: 64}
    - when: {rows: {min: 65536}, cols: [16, 32, 64], dtype: f32, layout: aligned}
      use: resident_8
      params: {team: 1, threads: 128}
    # Many short rows share vectors, or would leave lanes idle.
    - when: {rows: {min: 32768}, cols: {max: 63}, inner: 1}
      use: staged
      params: {threads: 128}
    - when: {rows: {min: 16384}, cols: {max: 384}, inner: 1, layout: dense}
      use: staged
      params: {threads: 128}
    - when: {rows: {min: 65536}, cols: {max: 384}, inner: 1}
      use: staged
      params: {threads: 128}
    - when: {cols: {max: 64}}
      use: resident_32
      params: {team: 2}
    - when: {cols: {max: 512}}
      use: resident_32
    # Above a power of two, up to half of resident_32's lanes would stay idle.
    - when: {cols: {min: 520, max: 647}}
      use: resident_40
      params: {threads: 128}
    - when: {cols: {min: 648, max: 775}, dtype: [f16, bf16]}
      use: resident_48
      params: {threads: 128}
    - when: {cols: {min: 1032, max: 1287}}
      use: resident_40
      params: {threads: 128}
    - when: {cols: {min: 1288, max: 1543}, dtype: [f16, bf16]}
      use: resident_48
      params: {threads: 128}
    - when: {cols: {min: 2056, max: 2567}}
      use: resident_40
      params: {threads: 128}
    - when: {cols: {min: 2568, max: 3079}, dtype: [f16, bf16]}
      use: resident_48
      params: {threads: 128}
    - when: {cols: {min: 4104, max: 5127}}
      use: resident_40
      params: {threads: 128}
    - when: {cols: {min: 5128, max: 6151}, dtype: [f16, bf16]}
      use: resident_48
      params: {threads: 128}
    - when: {cols: {min: 8200, max: 10240}}
      use: resident_40
    - when: {cols: {max: 8199}}
      use: resident_32
      params: {threads: 128}
    - when: {cols: {max: 24576}}
      use: cluster_32
    - when: {cols: {min: 131080}}
      use: cluster_40
    - when: {cols: {min: 163848, max: 262144}, inner: 1, dtype: [f16, bf16]}
      use: staged_cluster
      params: {tile: 32, threads: 128}
    - use: cluster_32
      params: {threads: 256}
    # Longer rows fit a cluster's shared memory, and then the L2, and then are read twice.
    - when: {rows: {min: 16}, cols: {max: 800000}, inner: 1, dtype: [f16, bf16]}
      use: staged_cluster
      params: {tile: 48, threads: 128}
    - when: {rows: {min: 16}, cols: {max: 800000}, inner: 1}
      use: staged_cluster
      params: {tile: 96}
    - when: {rows: {min: 16}, inner: 1}
      use: staged_stream
      params: {threads: 128, fill: 768}
    - use: stream
    # Other axes than the last. Small tensors have too few tiles, and unaligned ones need wide tiles.
    - when: {rows: {max: 4}, cols: {max: 1024}, inner: {max: 1024}}
      use: strided
    - when: {cols: {max: 32}}
      use: staged
      params: {threads: 128}
    - when: {cols: {max: 1024}, inner: {max: 8}}
      use: staged
      params: {threads: 128}
    - when: {cols: {max: 64}, layout: aligned}
      use: staged
      params: {threads: 128}
    - when: {cols: {max: 256}, layout: aligned}
      use: staged
      params: {tile: 32}
    - when: {cols: {max: 192}}
      use: staged
      params: {tile: 32}
    - when: {cols: {max: 8192}, inner: {min: 129}, layout: dense, dtype: f32}
      use: staged_cluster
      params: {tile: 64, width: 512}
    - when: {cols: {max: 4096}, inner: {min: 129}, layout: dense}
      use: staged_cluster
      params: {tile: 32, width: 256}
    - when: {inner: {min: 129}, layout: dense}
      use: staged_stream
      params: {threads: 128, width: 256, fill: 768}
    - when: {cols: {min: 513, max: 4096}, inner: {min: 129}, dtype: [f16, bf16]}
      use: staged_cluster
      params: {tile: 64, width: 64}
    - when: {cols: {max: 32768}}
      use: staged_cluster
      params: {tile: 64}
    - use: staged_stream
      params: {threads: 128, fill: 768}
    - use: strided
  softmax_backward:
    - when: {cols: {min: 16}}
      use: stream
    - use: strided
  reduce:
    # Many short rows.
    - when: {rows: {min: 16384}, cols: {max: 64}, inner: 1, layout: aligned}
      use: staged
      params: {threads: 128}
    - when: {rows: {min: 16384}, cols: {max: 32}, inner: 1}
      use: staged
      params: {threads: 128}
    - when: {rows: {min: 16384}, cols: {max: 1024, multiple_of: 128}, inner: 1, layout: aligned}
      use: staged
      params: {threads: 128}
    - when: {rows: {min: 16384}, cols: {max: 2000}, inner: 1}
      use: staged
      params: {tile: 32, threads: 128}
    - when: {dtype: f32, rows: {min: 4097}, cols: {min: 1025, max: 4095}}
      use: stream
      params: {team: 32}
    - when: {dtype: f32, cols: {min: 16}}
      use: stream
      params: {team: 128}
    - when: {cols: {min: 16}}
      use: stream
      params: {team: 32}
    - when: {inner: 1}
      use: strided
    # Other axes than the last. Small tensors have too few tiles.
    - when: {rows: {max: 15}, cols: {max: 64}, inner: {max: 16383}}
      use: strided
    - when: {rows: {max: 4}, cols: {max: 1024}, inner: {max: 4095}}
      use: strided
    - when: {rows: 1, cols: {max: 2097152}, inner: {max: 3}}
      use: strided
    - when: {cols: {max: 64}}
      use: staged
      params: {threads: 128}
    - when: {rows: {min: 1024}, cols: {max: 2048}, inner: {max: 8}}
      use: staged
      params: {tile: 32, threads: 128}
    - when: {cols: {max: 256}, layout: dense}
      use: staged
      params: {tile: 32}
    # A few wide slabs go straight to registers, where the op leaves room for four results a thread.
    - when: {rows: {max: 16}, cols: {min: 2049}, inner: {min: 2048}, op: [sum, mean, norm1, norm2, sumsq]}
      use: columns
      params: {width: 32, fill: 512}
    - when: {rows: {max: 16}, cols: {min: 2049}, inner: {min: 32}, op: [sum, mean, norm1, norm2, sumsq]}
      use: columns
      params: {width: 16, fill: 512}
    - when: {rows: {max: 16}, cols: {min: 2049}, inner: {min: 1024}, dtype: f32}
      use: strided
    - when: {rows: {max: 16}, cols: {min: 2049}, inner: {min: 1024}, layout: dense}
      use: strided
    - use: staged_stream
      params: {threads: 128, fill: 768}
    - use: strided
  gelu:
    - when: {dtype: [f16, bf16], gate: none, rows: {min: 64}}
      use: packed_32
      params: {team: 128}
    - when: {dtype: [f16, bf16], gate: none, cols: {min: 262144}}
      use: packed_32
      params: {team: 128}
    - use: packed_16
      params: {team: 128}
    - use: strided
  gelu_backward:
    - use: packed_16
    - use: strided
  quantize:
    - when: {given: yes, per: [row, tensor]}
      use: stream
    - when: {per: 32, dtype: [f16, bf16], rows: {min: 512}}
      use: resident_32
      params: {team: 1, threads: 128}
    - when: {per: 32}
      use: resident_8
      params: {threads: 128}
    - when: {rows: {max: 256}}
      use: resident_8
    - use: resident_32
      params: {threads: 128}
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
    # For one token, shorter workgroups than the default end more evenly.
    - when: {m: 1, n: {min: 2049, max: 4096}, k: {min: 8192}}
      use: dl_gemv
      params: {k_waves: 4}
    - when: {m: 1, n: 4096, k: 4096, format: q8_0}
      use: dl_gemv
      params: {k_waves: 4}
    - when: {m: 1, n: {min: 8192, max: 32768}, k: {min: 4096}}
      use: dl_gemv
      params: {k_waves: 2}
    - when: {m: {max: 2}}
      use: dl_gemv
    # Few rows of weights make too few warps on the tensor cores.
    - when: {m: {max: 4}, n: {max: 4096}, k: {max: 4096}}
      use: dl_gemv
    - when: {m: {max: 4}, n: {max: 4096}, format: u4_128}
      use: dl_gemv
    - when: {m: {max: 4}, format: q6_k}
      use: dl_gemv
    - when: {m: {max: 8}, n: {max: 1024}, batch: 1}
      use: dl_gemv
    - when: {m: {max: 16}, n: {max: 2048}}
      use: mma_gemv_16
    # Q8_0 needs no unpacking, so the copy engine can feed it to the tensor cores.
    - when: {format: q8_0, m: {max: 8}, n: {max: 4096}, k: {max: 4096}}
      use: wgmma_decode
      params: {split_k: 2}
    - when: {format: q8_0, m: {max: 128}}
      use: wgmma_decode
    # With 32 rows to a warp, Q6_K fits only one workgroup in an SM.
    - when: {m: {max: 16}, n: {min: 4225}, format: q6_k}
      use: mma_gemv_16
    - when: {m: {max: 16}}
      use: mma_gemv_32
    # The formats that it declines.
    - when: {m: {max: 4}}
      use: dl_gemv
    - when: {m: {max: 16}}
      use: mma_gemv_16
    # Where the caller allows bf16, the mainloop has no blocks to scale.
    - when: {precision: bf16, m: {min: 17, max: 64}, n: {max: 2048}}
      use: bf16_64x128
      params: {split_k: 8}
    - when: {precision: bf16, m: {min: 17, max: 64}, n: {max: 8192}}
      use: bf16_64x128
      params: {split_k: 4}
    - when: {precision: bf16, m: {min: 17, max: 64}}
      use: bf16_64x128
    - when: {precision: bf16, m: {min: 65, max: 128}, n: {max: 2048}}
      use: bf16_64x128
      params: {split_k: 4}
    - when: {precision: bf16, m: {min: 65, max: 128}, n: {max: 8192}}
      use: bf16_128x128
      params: {split_k: 4}
    - when: {precision: bf16, m: {min: 129, max: 256}, n: {max: 2048}}
      use: bf16_128x128
      params: {split_k: 4}
    - when: {precision: bf16, m: {min: 129, max: 256}, n: {max: 4096}}
      use: bf16_128x128
      params: {split_k: 2}
    - when: {precision: bf16, m: {min: 257, max: 512}, n: {max: 512}}
      use: bf16_128x128
      params: {split_k: 4}
    - when: {precision: bf16, m: {min: 257, max: 512}, n: {max: 2048}}
      use: bf16_128x128
      params: {split_k: 2}
    # A few more tiles than SMs.
    - when: {precision: bf16, m: {min: 385, max: 512}, n: {min: 4225, max: 5632}, k: {min: 4096}}
      use: bf16_128x128
      params: {split_k: 4}
    - when: {precision: bf16, m: {min: 65}}
      use: bf16_128x128
    - when: {format: q8_0}
      use: wgmma_prefill
    # split_k keeps the SMs busy while there are few tiles.
    - when: {m: {max: 32}, n: {max: 8192}}
      use: mma_32x64
      params: {split_k: 8}
    - when: {m: {max: 32}}
      use: mma_32x64
      params: {split_k: 4}
    - when: {n: {max: 128}} # a delta net's gates
      use: mma_64x64
      params: {split_k: 8}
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
    # A few more tiles than SMs would leave most of them idle for a second round.
    - when: {m: {min: 385, max: 512}, n: {min: 4225, max: 5376}, k: {min: 4096}, batch: 1}
      use: mma_128x128
      params: {split_k: 4}
    - when: {m: {min: 385, max: 512}, n: {min: 5377, max: 6272}, k: {min: 4096}, batch: 1}
      use: mma_128x128
      params: {split_k: 2}
    - use: mma_128x128

  # m counts queries and n keys. `fill` splits the keys among workgroups where heads and queries are too few.
  attention:
    - when: {m: {max: 32}, n: {max: 256}, key: [f16, bf16]}
      use: mma_decode
      params: {prefetch: 2}
    - when: {m: {max: 4}, group: {max: 8}, n: {min: 16384}}
      use: mma_decode
      params: {fill: 1, prefetch: 3}
    # mma_decode takes 16 rows at a time, and a row is a query of one head.
    - when: {m: 1, group: {max: 16}}
      use: mma_decode
      params: {fill: 1, prefetch: 1}
    - when: {m: {max: 4}, group: {max: 8}}
      use: mma_decode
      params: {fill: 1, prefetch: 1}
    - when: {m: {max: 16}, group: {max: 2}}
      use: mma_decode
      params: {fill: 1, prefetch: 1}
    - when: {m: {max: 16}, n: {max: 1024}}
      use: mma_decode
      params: {fill: 1, prefetch: 1}
    - when: {n: {min: 2048}}
      use: wgmma
      params: {fill: 4}
    - when: {n: {min: 512}}
      use: wgmma
      params: {fill: 1}
    - use: wgmma
    # A quantized or indexed cache, and heads over 256 wide.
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
    - when: {format: i8, m: {min: 4}, experts: {max: 16}}
      use: wgmma_160x256
    - when: {format: i8, m: {min: 16}}
      use: wgmma_160x256
    - when: {m: {max: 16}}
      use: dl_gemv
    - when: {m: {max: 31}, experts: {min: 64}}
      use: dl_gemv
    - when: {m: {max: 64}, experts: {min: 16}}
      use: bf16_16x128
    - when: {m: {max: 160}, experts: {min: 64}}
      use: bf16_16x128
    - when: {m: {min: 384}, experts: {max: 16}}
      use: bf16_128x128
    - when: {m: {min: 2048}}
      use: bf16_128x128
    - use: bf16_64x128
    - use: mma_64x128
    - use: float_64x128
    - use: dl_gemv

  # llama.cpp's gate and up are fused only where a rule here takes them.
  gemm_glu:
    - when: {format: i8, m: {min: 4}, experts: {min: 1, max: 16}}
      use: wgmma_160x256
    - when: {format: i8, m: {min: 16}, experts: {min: 1}}
      use: wgmma_160x256
    - when: {m: 1}
      use: dl_gemv_512
    # Up to 16 tokens, a dense layer is quicker unfused, and in Q8_0 up to 64.
    - when: {m: {min: 17, max: 64}, experts: 0, n: {min: 8192}, format: [q4_0, q4_k, q5_k, q6_k, iq4_xs, mxfp4]}
      use: bf16_64x128
    - when: {m: {min: 65, max: 256}, experts: 0, n: {min: 8192}}
      use: bf16_128x128
    - when: {m: {min: 257}, experts: 0}
      use: bf16_128x128
    - when: {m: {max: 16}, experts: {min: 1}}
      use: dl_gemv
    - when: {m: {max: 31}, experts: {min: 64}}
      use: dl_gemv
    - when: {m: {max: 64}, experts: {min: 16}}
      use: bf16_16x128
    - when: {m: {max: 160}, experts: {min: 64}}
      use: bf16_16x128
    - when: {m: {min: 384}, experts: {min: 1, max: 16}}
      use: bf16_128x128
    - when: {m: {min: 2048}, experts: {min: 1}}
      use: bf16_128x128
    - when: {experts: {min: 1}}
      use: bf16_64x128
    - when: {m: {min: 17}, experts: {min: 1, max: 63}}
      use: mma_64x128
    - when: {m: {min: 32}, experts: {min: 64}}
      use: mma_64x128
