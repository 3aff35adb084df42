"""Files to pixels: finding, reading and writing files, images and rasters."""
