low_rank:
  function: shiftlab.features.learned:learned
  objective: low_rank
