"""The experiment's stages. Each describes its output as a recipe, and builds it if the store lacks it."""
