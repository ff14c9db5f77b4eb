fqe:
  function: shiftlab.offline.neural.fqe:fqe
  steps: 2000
  width: 64
