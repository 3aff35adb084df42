"""Labels drawn in a GIS: reading layers, telling what each is for, and placing their features on the maps."""
