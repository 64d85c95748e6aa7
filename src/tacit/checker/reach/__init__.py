"""Abstract interpretation: what each value may reach, and so which capabilities each line may use."""
