"""What an object in a scene can be."""

ATTRIBUTES = ("size", "color", "material", "shape")  # in the order that the text names them
SIZE, COLOR, MATERIAL, SHAPE = range(4)

SIZES = ("small", "large")
MATERIALS = ("rubber", "metal")
SHAPES = ("cube", "cylinder", "sphere")
CUBE, CYLINDER, SPHERE = range(3)
METAL = 1

ABSENT = -1  # fills the slots of a scene that has fewer objects than the most
MAX_OBJECTS = 15  # a rendering names an object in four bits
