contrastive:
  function: shiftlab.features.learned:learned
  objective: contrastive
