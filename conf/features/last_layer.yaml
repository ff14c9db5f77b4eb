last_layer:
  function: shiftlab.features.last_layer:last_layer
