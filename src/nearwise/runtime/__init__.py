"""The machine: its threads, memory, devices, clock and compiler."""
