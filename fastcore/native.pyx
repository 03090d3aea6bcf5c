"""The loops, in Cython: whatever is scalar and branchy. They reach the Numba kernels through C function pointers."""

from cpython.buffer cimport PyBUF_STRIDED_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.math cimport INFINITY, M_PI, copysign, cos, exp2, fabs, isfinite, log, log1p, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memmove, memset

import os

import numpy as np

include "loops/memory.pxi"
include "loops/team.pxi"
include "loops/layout.pxi"
include "loops/examples.pxi"
include "loops/intake.pxi"
include "loops/table.pxi"
include "loops/columns.pxi"
include "loops/sweep.pxi"
include "loops/predict.pxi"

# Minibatch training
include "loops/shuffle.pxi"
include "loops/halves.pxi"
include "loops/lazy.pxi"
include "loops/steps.pxi"
include "loops/backup.pxi"
include "loops/epochs.pxi"

# Exact solvers
include "loops/curvature.pxi"
include "loops/cholesky.pxi"
include "loops/lasso.pxi"
include "loops/selection.pxi"
include "loops/dual.pxi"
