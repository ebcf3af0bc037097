# NVIDIA H100 and H200. configs/gfx906.yaml explains the format.
schema: 1
arch: sm_90
ops:
  gemm_i8:
    - when: {m: {max: 48}}
      use: wgmma_decode
    - use: wgmma_prefill
    - when: {m: {max: 32}}
      use: mma_decode
    - when: {m: {max: 256}}
      use: mma_64x64
    - use: mma_128x128
