schema: 1
arch: cpu
ops:
  softmax:
    - when: {rows: 1, cols: [2, 4], algo: accurate, dtype: [f32, f16]}
      use: generic
