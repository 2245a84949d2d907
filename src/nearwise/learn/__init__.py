"""The learners and maps, and the losses, objectives and solvers that they are built from."""
