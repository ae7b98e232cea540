"""The speed table, the checks of an accelerator, and the estimates for TPUs."""
