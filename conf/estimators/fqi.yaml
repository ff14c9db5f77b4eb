fqi:
  function: shiftlab.offline:fqi
