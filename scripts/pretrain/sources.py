"""The openly licensed pictures that the base model learns from. The base's card has their terms and makers.

Each is a checkout of a GitHub repository, in a folder of the repository's name.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Group:
    """Sources that are drawn from together."""

    name: str
    sides: tuple[int, ...]
    """Each picture is kept at these lengths of its longer side."""
    mosaics: bool = False
    """Whether they are laid side by side, as one alone would not fill a crop."""
    infrared: bool = False
    from_above: bool = False
    teacher_side: int | None = 640
    """None if the teacher cannot make out such pictures."""


PHOTOS = Group("photos", (272, 136), mosaics=True, teacher_side=512)
SCENES = Group("scenes", (560, 304))
THERMAL = Group("thermal", (480, 288), infrared=True)
THERMAL_FROM_ABOVE = Group("thermal from above", (640,), infrared=True, from_above=True, teacher_side=None)
PHOTOS_FROM_ABOVE = Group("photos from above", (960, 560), from_above=True, teacher_side=None)
HELD_OUT_FLIGHTS = replace(THERMAL_FROM_ABOVE, name="held-out flights")
"""The base model does not see them, so that `aerial` can also be scored on a split by flight."""
MSRS = Group("msrs", (480, 320), infrared=True)
"""It states no licence, so only `street` learns from it."""


@dataclass(frozen=True)
class Source:
    name: str
    repository: str
    commit: str
    pattern: str
    group: Group
    classes: tuple[str | None, ...] = ()
    """The class of each number in its own YOLO labels; None for what is to be ignored, such as rickshaws."""
    every: int = 1
    """Of neighbouring frames, one in so many is used."""


_DHAKA_CLASSES = (
    "truck", "truck", None, "bicycle", "bus", "car", "truck", None, "bus", "car", "motorcycle", "truck", None,
    "motorcycle", None, "truck", "car", None,
)  # fmt: skip
SOURCES = (
    Source("vehicles", "priyankak18102001/YOLOv8_object_detection_project", "45dbcca", "*/*/images/*.jpg", PHOTOS),
    Source("traffic", "Sarthak-Kumar21/Traffic_object_detection", "d601851", "*/*/images/*.jpg", SCENES),
    Source("m3svd", "Linfeng-Tang/M3SVD", "f0c7b1c", "Video/test/infrared/*.mp4", THERMAL, every=20),
    Source("cheetahs", "Abdulrehman786302/Cheetah-detection-from-thermal-images", "1c0be1a", "data/*/images/*.jpg",
           THERMAL, ("animal", "person")),
    Source("hit-uav", "suojiashun/HIT-UAV-Infrared-Thermal-Dataset", "f8100db", "normal_xml", THERMAL_FROM_ABOVE),
    Source("hit-uav", "suojiashun/HIT-UAV-Infrared-Thermal-Dataset", "f8100db", "normal_xml", HELD_OUT_FLIGHTS),
    Source("people-and-cars", "Jitesh17/openimages-personcar-localize_and_classify", "3b7ac13", "data/images_val/*.jpg",
           PHOTOS),
    Source("plates", "TechKhid/LicensePlateDetection", "3cfcd73", "Lp/*/images/*.jpg", PHOTOS),
    Source("bags", "akkik04/GreenGuardian", "de81db5", "data/*/data/[0-9a-f]*.jpg", PHOTOS),
    Source("pets", "HongshuW/Preference-Data-Generation", "e60e6d5", "data/open-images-v7/train/data/*.jpg", PHOTOS),
    Source("kit-ais", "jekhor/aerial-cars-dataset", "d2ed927", "*MOS*.png", PHOTOS_FROM_ABOVE,
           ("car", "truck", "bus", "car", "bicycle")),
    Source("people", "thomasliebgott/EdgeAi", "67d11ef", "datasets/person/train/images/*.jpg", PHOTOS),
    Source("seoul", "TemKm/Traffic-Light-Regonition", "2606669", "Dataset/train/images/*.jpg", SCENES),
    Source("dhaka", "FRYEL/Autonome-Fahrzeugszenen-Segmentierung", "81e95a6", "traffic_data/*/images/*.jpg", SCENES,
           _DHAKA_CLASSES),
    Source("msrs", "msrs", "", "labels", MSRS, ("person", "bicycle", "car", "motorcycle", "bus", "truck")),
)  # fmt: skip
