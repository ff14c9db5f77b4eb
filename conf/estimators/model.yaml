model:
  function: shiftlab.offline.neural.model:model
  effort: 1
