"""Subclasses of `ndarray` whose elements are traced.

Note: instances. A Tensor has no memory that NumPy could view as another class. So an `Instance` stands for such an
array: it has the elements, the class and the attributes. The class's own methods run on it as the user's code does, and
`inherited.py` does for it what `ndarray` does in C. `masked.py` and `matrix.py` replace NumPy's own two subclasses.
"""

from numtape.array.base import is_subclass
from numtape.array.subclasses.instance import Instance, attributes_in, bare, class_of, has_own, lifted
