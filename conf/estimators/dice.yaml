dice:
  function: shiftlab.offline.importance.dice:dice
  cells: 1024
