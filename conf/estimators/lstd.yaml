lstd:
  function: shiftlab.offline:lstd
