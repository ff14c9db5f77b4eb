fourier:
  function: shiftlab.features.fourier:fourier
  dimension: 512
  bandwidths: [0.125, 0.25, 0.5, 1, 2, 4]
  selection_ridge: 1.0e-8
