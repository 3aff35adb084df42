"""ISDG-Net: two YOLOv13 streams with IBC-Conv and DySparse, one neck, and the Detect-SASD head."""
