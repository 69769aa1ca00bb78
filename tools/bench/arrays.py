# SPDX-License-Identifier: GPL-2.0
"""Two ranks exchange one array that lasts, and temporaries that come and go around it."""

import numpy
from mpi4py import MPI

peer = 1 - MPI.COMM_WORLD.rank
field = numpy.ones(1 << 16)
halo = numpy.empty_like(field)
for step in range(30):
    scaled = field * step
    received = numpy.empty_like(scaled)
    MPI.COMM_WORLD.Sendrecv(field, peer, recvbuf=halo, source=peer)
    MPI.COMM_WORLD.Sendrecv(scaled, peer, recvbuf=received, source=peer)
    if not (received == step).all():
        print("WRONG")
