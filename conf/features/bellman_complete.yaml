bellman_complete:
  function: shiftlab.features.learned:learned
  objective: bellman_complete
