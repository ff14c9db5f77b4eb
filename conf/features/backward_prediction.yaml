backward_prediction:
  function: shiftlab.features.learned:learned
  objective: backward_prediction
