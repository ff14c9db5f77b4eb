inverse_dynamics:
  function: shiftlab.features.learned:learned
  objective: inverse_dynamics
