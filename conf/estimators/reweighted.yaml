reweighted:
  function: shiftlab.offline:reweighted
  max_rows: 200_000
