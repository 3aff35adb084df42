"""The recipe that the paper of ESM-YOLO+ publishes."""

from duskdet.models.family import PublishedRecipe

RECIPE = PublishedRecipe(
    # Stated by the paper.
    epochs=300,
    batch_size=2,
    image_size=512,
    load_zoom=2,
    learning_rate=0.01,
    momentum=0.937,
    weight_decay=5e-4,
    # Not stated: as in SuperYOLO, on which the paper builds.
    mixed_precision=True,
    schedule="cosine",
    final_rate_share=0.2,
    warm_up_epochs=3,
    min_warm_up_steps=1000,
    max_gradient_norm=None,
    max_aspect=20,
    infrared_gain=0,
    plain_share=0,
)
