"""What every part needs: the machine, checks of input, warnings, safe writes and the registry."""
