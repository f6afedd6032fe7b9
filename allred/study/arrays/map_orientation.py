from allred.study.arrays.core_map import Orientation as Orientation
