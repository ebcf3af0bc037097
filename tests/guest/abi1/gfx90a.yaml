schema: 1
arch: gfx90a
ops:
  gemm_i8:
    - when: {m: {max: 8}, scales: row, compute_units: {min: 60}}
      use: dl_gemv
    - when: {m: {max: 64}, k: {min: 4096, multiple_of: 64}, out: [f32, f16]}
      use: mfma_64x64
      params: {split_k: 4}
    - use: mfma_128x128
