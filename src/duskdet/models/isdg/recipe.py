"""The recipe that ISDG-Net's paper publishes."""

from duskdet.models.family import PublishedRecipe

RECIPE = PublishedRecipe(
    # Stated by the paper.
    epochs=200,
    batch_size=24,
    image_size=512,
    load_zoom=1,
    mixed_precision=False,
    learning_rate=0.01,
    schedule="linear",
    final_rate_share=0.01,
    momentum=0.937,
    weight_decay=5e-4,
    warm_up_epochs=3,
    # Not stated: the defaults of YOLOv13, on which the paper builds.
    min_warm_up_steps=100,
    max_gradient_norm=10,
    max_aspect=100,
    infrared_gain=0.4,
    plain_share=0.05,
)
