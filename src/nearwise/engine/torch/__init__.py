"""The engine for rows on a PyTorch device."""
