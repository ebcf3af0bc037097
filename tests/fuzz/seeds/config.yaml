schema: 1
arch: gfx906
x-small: &small {m: {min: 1, max: "8"}}
ops:
  gemm_i8:
    - when: {<<: [*small], k: {min: 4_096, multiple_of: 0x40}, dtype: [i8, U8], n: [64,128]}
      use: generic
      params: {}
  reduce: &rules
    - {when: {rows: 1, layout: aligned}, use: generic}
  softmax: *rules
  gelu:
